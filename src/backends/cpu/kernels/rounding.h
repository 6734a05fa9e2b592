#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/simd.h"

namespace norma::cpu::NORMA_ISA {

/// NaN if any value is.
NORMA_INLINE float largest_magnitude(const float* x, int size) {
  I32 largest{};
  for_each_vector(size, [&](auto at) { largest = max(largest, magnitude_bits(at(x))); });
  return as<float>(max_of_lanes(largest));
}

/// 0 for a step too small to invert.
NORMA_INLINE float inverse_of_step(float step) { return __builtin_fabsf(step) > 0x1p-126f ? 1 / step : 0; }

NORMA_INLINE F32 inverses_of_steps(F32 steps) { return steps > 0x1p-126f ? 1 / steps : F32{}; }

/// Rounds x / step to 16 bits, and pads them with 0 to whole pairs. `out` may start where `x` does, or
/// before.
NORMA_INLINE void round_to_words(const float* x, int size, float step, int16_t* out) {
  for_each_two_vectors(x, size, [=, inverse = inverse_of_step(step)](int at, F32 first, F32 second) {
    const I16 low = as<I16>(round_to_int(first * inverse));
    const I16 high = as<I16>(round_to_int(second * inverse));
    const I16 words = [=]<int... word>(std::integer_sequence<int, word...>) {
      return __builtin_shufflevector(low, high, (2 * word)...);
    }(std::make_integer_sequence<int, 2 * lanes>{});
    if (at + 2 * lanes <= size) return store(out + at, words);
    for (int i = at; i < size + size % 2; ++i) out[i] = words[i - at];
  });
}

/// In each lane, the low 16 bits of `first` and then those of `second`.
NORMA_INLINE I32 low_halves(I32 first, I32 second) {
  return as<I32>((as<U32>(first) & 0xFFFF) | as<U32>(second) << 16);
}

/// Rounds to integers of which the largest is `limit`, written as whole vectors, and returns their scale.
NORMA_INLINE float round_to_range(const float* x, int size, int limit, int32_t* out) {
  const float step = largest_magnitude(x, size) * (1.0f / limit);
  const float inverse = inverse_of_step(step);
  for_each_vector(size, [=](auto at) { store(out + at.at, round_to_int(at(x) * inverse)); });
  return step;
}

/// The scales that make integers from -`depth` to `limit` of each of `spans` equal parts of a chunk. If that
/// is lopsided, a scale's sign puts the largest magnitude on the longer side.
template <int limit, int depth, int spans>
NORMA_INLINE void find_scales(const float* x, float (&scales)[spans]) {
  constexpr int span = chunk_size / spans;
  const auto find_largest = [x](auto bits, float(&largest)[spans]) {
    I32 in_lanes[spans];
    NORMA_UNROLL for (int i = 0; i < spans; ++i) {
      in_lanes[i] = I32{};
      NORMA_UNROLL for (int at = 0; at < span; at += lanes) in_lanes[i] =
          max(in_lanes[i], bits(load<F32>(x + i * span + at)));
    }
    fold_runs<lanes>(in_lanes, [](I32 a, I32 b) { return max(a, b); }, largest);
  };
  if constexpr (depth == limit) {
    find_largest([](F32 value) { return magnitude_bits(value); }, scales);
    for (float& scale : scales) scale *= 1.0f / limit;
  } else {
    float above[spans];
    float below[spans];
    find_largest([](F32 value) { return as<I32>(value); }, above);
    find_largest([](F32 value) { return as<I32>(value) ^ INT32_MIN; }, below);
    for (int i = 0; i < spans; ++i) {
      const bool flips = as<int32_t>(below[i]) > as<int32_t>(above[i]);
      const float step =
          max((flips ? above[i] : below[i]) * (1.0f / depth), (flips ? below[i] : above[i]) * (1.0f / limit));
      scales[i] = flips ? -step : step;
    }
  }
}

template <int spans>
NORMA_INLINE void round_spans(const float* x, const float (&scales)[spans], int32_t* out) {
  constexpr int span = chunk_size / spans;
  float inverses[spans];
  for (int i = 0; i < spans; ++i) inverses[i] = inverse_of_step(scales[i]);
  NORMA_UNROLL for (int at = 0; at < chunk_size; at += lanes)
      store(out + at, round_to_int(load<F32>(x + at) * inverses[at / span]));
}

}  // namespace norma::cpu::NORMA_ISA
