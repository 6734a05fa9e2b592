#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gguf/tensor.h"

namespace norma::convert {

/// How large the inputs of a model's matrices were over some text.
struct ImportanceMatrix {
  struct Entry {
    std::vector<double> squares;  // For each of a tensor's matrices, each input's sum of squares.
    std::vector<double> counts;   // For each matrix, how many rows were summed.
  };

  std::map<std::string, Entry> entries;  // By the tensor's name.
  std::string dataset = {};
  int chunk_count = 0;
  int chunk_size = 0;

  /// Reads llama.cpp's GGUF format, or its older one.
  static ImportanceMatrix read(const std::filesystem::path& path);

  /// Writes the GGUF format.
  void write(const std::filesystem::path& path) const;

  /// A row of positive factors for each of the tensor's matrices, or nothing if it has no entry.
  std::vector<float> factors_for(const gguf::Tensor& tensor) const;
};

}  // namespace norma::convert
