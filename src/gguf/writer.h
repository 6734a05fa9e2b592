#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "base/output_file.h"
#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace norma::gguf {

/// Streams a GGUF file of version 3: the header at once, then the tensors' data as it is made.
class Writer {
 public:
  /// Reads the name, type and shape of each tensor, but not its data.
  Writer(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors);

  /// The next bytes of the tensors, in their order, in pieces of any size and without padding.
  void write(std::span<const std::byte> bytes);

  /// Gives the file its name. Until then an earlier file of that name is untouched.
  void commit();

  /// Where the file is until it is committed.
  const std::filesystem::path& temporary_path() const { return file_.temporary_path(); }

 private:
  void pad(size_t size);

  OutputFile file_;
  size_t alignment_;
  std::vector<size_t> sizes_;
  size_t current_ = 0;  // The tensor being written,
  size_t written_ = 0;  // and how much of it has been.
};

/// Writes a file whose tensors are already in memory.
void write_file(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors);

}  // namespace norma::gguf
