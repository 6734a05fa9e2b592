#pragma once

#include "backends/cpu/kernels/simd.h"

namespace norma::cpu::NORMA_ISA {

/// NaN if any value is.
NORMA_INLINE float largest_magnitude(const float* x, int size) {
  I32 largest{};
  for_each_vector(size, [&](auto at) { largest = max(largest, magnitude_bits(at(x))); });
  return as<float>(max_of_lanes(largest));
}

/// Rounds x / step to the nearest integers, written as whole vectors. A step too small to invert gives zeros.
NORMA_INLINE void round_in_steps(const float* x, int size, float step, int32_t* out) {
  const float inverse = step > 0x1p-126f ? 1 / step : 0;
  for_each_vector(size, [=](auto at) { store(out + at.at, round_to_int(at(x) * inverse)); });
}

/// In each lane, the low 16 bits of `first` and then those of `second`.
NORMA_INLINE I32 low_halves(I32 first, I32 second) {
  return as<I32>((as<U32>(first) & 0xFFFF) | as<U32>(second) << 16);
}

/// Rounds to integers of which the largest is `limit`, and returns their scale.
NORMA_INLINE float round_to_range(const float* x, int size, int limit, int32_t* out) {
  const float step = largest_magnitude(x, size) * (1.0f / limit);
  round_in_steps(x, size, step, out);
  return step;
}

}  // namespace norma::cpu::NORMA_ISA
