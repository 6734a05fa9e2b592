#pragma once

#include <cstddef>
#include <span>

#include "gguf/tensor.h"

namespace norma::quant {

/// Decodes `out.size()` values, a whole number of blocks.
void dequantize(gguf::TensorType type, const std::byte* blocks, std::span<float> out);

}  // namespace norma::quant
