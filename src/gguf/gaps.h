#pragma once

#include <cstddef>
#include <span>

#include "gguf/tensor.h"

namespace norma::gguf {

/// An Error if part of a file's `data`, which holds `tensors`, looks as if it was never downloaded. Of a
/// sound file it reads only the end and the norms.
void check_for_gaps(std::span<const std::byte> data, std::span<const Tensor> tensors);

}  // namespace norma::gguf
