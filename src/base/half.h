#pragma once

#include <bit>
#include <cstdint>

namespace norma {

/// IEEE 754 binary16.
#if defined(__aarch64__)
using Half = __fp16;  // g++ 12 has no _Float16 there.
#else
using Half = _Float16;
#endif

/// The upper half of a float32.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  /// Rounds to nearest, ties to even.
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7FFFFFFF) > 0x7F800000;
    bits = is_nan ? (wide >> 16) | 0x40 : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace norma
