#pragma once

#include <cstddef>
#include <span>

#include "gguf/tensor.h"

namespace norma::quant {

/// Encodes `values`, a whole number of blocks, as F32, F16, BF16 or Q8_0. Another type is an Error.
void quantize(gguf::TensorType type, std::span<const float> values, std::byte* blocks);

}  // namespace norma::quant
