#pragma once

// The block layouts of the GGUF weight types. lattices.h has those that index a codebook.

#include <cstdint>

#include "base/half.h"

namespace norma::quant {

/// A sign, 4 bits of exponent with a bias of 7, and 3 of fraction. It has no infinity; 0x7F and 0xFF are NaN.
struct F8_E4M3 {
  static constexpr int values = 1;
  uint8_t bits;
};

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

/// value = scale * code + min. Nibbles as in Q4_0.
struct Q4_1 {
  static constexpr int values = 32;
  Half scale;
  Half min;
  uint8_t nibbles[16];
};

/// value = scale * (code - 16). Nibbles as in Q4_0; bit i of `high` is bit 4 of code i.
struct Q5_0 {
  static constexpr int values = 32;
  Half scale;
  uint8_t high[4];
  uint8_t nibbles[16];
};

/// value = scale * code + min. Codes as in Q5_0.
struct Q5_1 {
  static constexpr int values = 32;
  Half scale;
  Half min;
  uint8_t high[4];
  uint8_t nibbles[16];
};

/// In group g of 16, value = scale * s * code - min_scale * m, with s in the low nibble of `groups[g]` and m
/// in the high one.
///
/// Each half of the block has 32 bytes of `crumbs`, where bits 2j and 2j + 1 of byte i are code 32j + i.
struct Q2_K {
  static constexpr int values = 256;
  uint8_t groups[16];
  uint8_t crumbs[64];
  Half scale;
  Half min_scale;
};

/// In group g of 16, value = scale * (s[g] - 32) * (code - 4), with s of 6 bits.
///
/// `crumbs` holds the low bits of the codes as in Q2_K, and bit j of `high[i]` is bit 2 of code 32j + i. The
/// low bits of s[g] are nibble g / 8 of `groups[g % 8]`, and its top bits are pair g / 4 of `groups[8 + g %
/// 4]`.
struct Q3_K {
  static constexpr int values = 256;
  uint8_t high[32];
  uint8_t crumbs[64];
  uint8_t groups[12];
  Half scale;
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

/// A constant of the format, from ggml (MIT licence).
inline constexpr int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};

/// value = scale * iq4_levels[code]. Nibbles as in Q4_0.
struct IQ4_NL {
  static constexpr int values = 32;
  Half scale;
  uint8_t nibbles[16];
};

/// In group g of 32, value = scale * (s[g] - 32) * iq4_levels[code], with s of 6 bits.
///
/// The low bits of s[g] are nibble g of `groups`, and its top bits are pair g of `groups_high`. Each group
/// has 16 `nibbles` as in Q4_0.
struct IQ4_XS {
  static constexpr int values = 256;
  Half scale;
  uint16_t groups_high;
  uint8_t groups[4];
  uint8_t nibbles[128];
};

/// Twice the values of the 4-bit float E2M1.
inline constexpr int8_t fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// value = 2^(exponent - 128) * fp4_levels[code]. Nibbles as in Q4_0.
struct MXFP4 {
  static constexpr int values = 32;
  uint8_t exponent;
  uint8_t nibbles[16];
};

/// In group g of 16, value = scales[g] / 2 * fp4_levels[code]. A scale is an E4M3 float whose sign is
/// ignored, and in which 0x7F means 0. Byte i of a group's 8 `nibbles` holds its codes i and i + 8.
struct NVFP4 {
  static constexpr int values = 64;
  uint8_t scales[4];
  uint8_t nibbles[32];
};

/// value = scale if its bit is set, and otherwise -scale. Bits are in order, lowest first.
struct Q1_0 {
  static constexpr int values = 128;
  Half scale;
  uint8_t bits[16];
};

/// value = scale * (code - 1). Byte i holds codes 4i to 4i + 3, lowest first.
struct Q2_0 {
  static constexpr int values = 64;
  Half scale;
  uint8_t crumbs[16];
};

/// value = scale * (code - 1). A byte, as a fraction of 256, holds codes as its first digits in base 3.
///
/// Digit j of byte i is code 32j + i in `first`, 160 + 16j + i in `second`, and 240 + 4j + i in `last`, which
/// has four digits in a byte where the others have five.
struct TQ1_0 {
  static constexpr int values = 256;
  uint8_t first[32];
  uint8_t second[16];
  uint8_t last[4];
  Half scale;
};

/// value = scale * (code - 1). Crumbs as in Q2_K.
struct TQ2_0 {
  static constexpr int values = 256;
  uint8_t crumbs[64];
  Half scale;
};

static_assert(sizeof(Q4_1) == 20 && sizeof(Q5_1) == 24 && sizeof(Q2_K) == 84 && sizeof(Q3_K) == 110);
static_assert(sizeof(IQ4_NL) == 18 && sizeof(IQ4_XS) == 136 && sizeof(MXFP4) == 17 && sizeof(NVFP4) == 36);
static_assert(sizeof(Q1_0) == 18 && sizeof(Q2_0) == 18 && sizeof(TQ1_0) == 54 && sizeof(TQ2_0) == 66);
static_assert(sizeof(Q8_0) == 34 && sizeof(Q4_0) == 18 && sizeof(Q5_0) == 22);
static_assert(sizeof(Q4_K) == 144 && sizeof(Q5_K) == 176 && sizeof(Q6_K) == 210);

}  // namespace norma::quant
