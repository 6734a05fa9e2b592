#pragma once

#include <cstddef>
#include <span>

#include "gguf/tensor.h"

namespace norma::quant {

bool can_quantize(gguf::TensorType type);

/// Magnitudes from this one up may not fit the type.
float overflow_of(gguf::TensorType type);

/// Encodes finite `values`, a whole number of blocks. A type that has no encoder is an Error.
///
/// `importance` says how much each value's error matters. It is empty, or positive and a whole number of
/// blocks long, and repeats over the values. The float types and Q8_0 just round, and do not use it.
void quantize(gguf::TensorType type, std::span<const float> values, std::byte* blocks,
              std::span<const float> importance = {});

}  // namespace norma::quant
