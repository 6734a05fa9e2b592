#pragma once

// Conversions of Half without branches or library calls, so that loops of them vectorize on any processor. A
// cast gives the same result, but is a slow call unless the code is compiled for F16C.

#include <bit>
#include <cstdint>

#include "base/half.h"

namespace norma::quant {

/// `condition ? a : b`, in a form that the compiler does not turn into a branch.
inline uint32_t blend(bool condition, uint32_t a, uint32_t b) { return b ^ ((a ^ b) & -uint32_t{condition}); }

inline float half_bits_to_float(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const int32_t magnitude = half & 0x7FFF;
  const uint32_t normal = (magnitude << 13) + ((127 - 15) << 23);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t finite = blend(magnitude < 0x0400, subnormal, normal);
  return std::bit_cast<float>(sign | blend(magnitude >= 0x7C00, normal | 0x7F800000, finite));
}

/// Rounds to nearest, ties to even.
inline uint16_t float_to_half_bits(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const int32_t magnitude = std::bit_cast<int32_t>(value) & 0x7FFFFFFF;
  const uint32_t normal = (uint32_t(magnitude) - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Floats just above 0.5 are as far apart as subnormal halves, so the addition does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
  const uint32_t finite = blend(magnitude < std::bit_cast<int32_t>(0x1p-14F), subnormal, normal);
  const uint32_t infinite_or_nan = blend(magnitude > 0x7F800000, 0x7E00, 0x7C00);
  return sign | blend(magnitude >= std::bit_cast<int32_t>(0x1p16F), infinite_or_nan, finite);
}

inline float to_float(Half half) { return half_bits_to_float(std::bit_cast<uint16_t>(half)); }
inline Half to_half(float value) { return std::bit_cast<Half>(float_to_half_bits(value)); }

}  // namespace norma::quant
