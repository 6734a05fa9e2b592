#pragma once

// The block layouts of the GGUF weight types.

#include <cstdint>

#include "base/half.h"

namespace norma::quant {

/// value = scale * code.
struct Q8_0 {
  static constexpr int values = 32;
  Half scale;
  int8_t codes[32];
};

/// value = scale * (code - 8). Byte i holds code i in its low nibble and code i + 16 in its high one.
struct Q4_0 {
  static constexpr int values = 32;
  Half scale;
  uint8_t nibbles[16];
};

/// value = scale * (code - 16). Nibbles as in Q4_0; bit i of `high` is bit 4 of code i.
struct Q5_0 {
  static constexpr int values = 32;
  Half scale;
  uint8_t high[4];
  uint8_t nibbles[16];
};

/// In group g of 32, value = scale * s[g] * code - min_scale * m[g], with s and m of 6 bits.
///
/// For g < 4, s[g] and m[g] are the low 6 bits of `groups[g]` and `groups[g + 4]`. The top 2 bits of those
/// bytes are the top bits of s[g + 4] and m[g + 4], whose low bits are the two nibbles of `groups[g + 8]`.
/// Each run of 32 `nibbles` holds one group in its low nibbles and the next in its high ones.
struct Q4_K {
  static constexpr int values = 256;
  Half scale;
  Half min_scale;
  uint8_t groups[12];
  uint8_t nibbles[128];
};

/// As Q4_K; bit g of `high[i]` is bit 4 of code i in group g.
struct Q5_K {
  static constexpr int values = 256;
  Half scale;
  Half min_scale;
  uint8_t groups[12];
  uint8_t high[32];
  uint8_t nibbles[128];
};

/// In group g of 16, value = scale * groups[g] * (code - 32).
///
/// Each half of the block has 64 `nibbles` (codes 0-63 low, 64-127 high) and 32 bytes of `high`, where
/// bits 2j and 2j + 1 of byte i are the top bits of code 32j + i.
struct Q6_K {
  static constexpr int values = 256;
  uint8_t nibbles[128];
  uint8_t high[64];
  int8_t groups[16];
  Half scale;
};

static_assert(sizeof(Q8_0) == 34 && sizeof(Q4_0) == 18 && sizeof(Q5_0) == 22);
static_assert(sizeof(Q4_K) == 144 && sizeof(Q5_K) == 176 && sizeof(Q6_K) == 210);

}  // namespace norma::quant
