#pragma once

#include <cstddef>

#include "gguf/tensor.h"

namespace norma::plan {

/// A view of weights in the file: `count` matrices, each of `outputs` rows of `inputs` values.
struct Matrix {
  gguf::TensorType type;
  int inputs;
  int outputs;
  int count;
  size_t stride;  // Bytes from one matrix to the next.
  const std::byte* data;

  size_t row_bytes() const { return gguf::row_bytes(type, inputs); }
  size_t bytes() const { return row_bytes() * outputs * count; }
  const std::byte* row(int index, int matrix = 0) const {
    return data + matrix * stride + index * row_bytes();
  }

  /// The same rows of every matrix, which is how fused tensors are taken apart.
  Matrix rows(int first, int how_many) const { return {type, inputs, how_many, count, stride, row(first)}; }

  auto operator<=>(const Matrix&) const = default;
};

}  // namespace norma::plan
