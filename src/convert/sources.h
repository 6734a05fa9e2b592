#pragma once

// What the conversions of a model and of its tower both ask of a checkpoint.

#include "convert/mix.h"
#include "convert/safetensors.h"

namespace norma::convert {

/// The files that some tensors are in, to read while_unchanged().
class SourceFiles {
 public:
  void add_those_of(std::span<const SourceTensor> tensors) {
    for (const SourceTensor& tensor : tensors) {
      if (tensor.file) files_.insert(tensor.file);
      if (tensor.exponents) add_those_of({tensor.exponents.get(), 1});
    }
  }

  void check_unchanged() const {
    for (const auto& file : files_) file->check_unchanged();
  }

 private:
  std::set<std::shared_ptr<const MappedFile>> files_;
};

void check_output_is_no_input(const std::filesystem::path& folder, const std::filesystem::path& output);

/// The 16 bits that suit these tensors.
Mix natural_mix(const std::vector<SourceTensor>& sources);

}  // namespace norma::convert
