#pragma once

// The block layouts of the weight types that pick each 8 or 4 values together, as a point of a codebook.
// indexed.h has the levels that a point's coordinates stand for. A group with a field s has the factor 2s
// + 1.
//
// A set sign bit negates its value. Where eight values have 7 sign bits, the eighth makes their count even.

#include <cstdint>

#include "base/half.h"

namespace norma::quant {

/// Each 32 values have 4 points, whose low bits are in `points`. Their entry of `groups` has, from the lowest
/// bit up, 3 top bits for each point, 3 bits of s, and whether the levels are shifted down rather than up.
struct IQ1_S {
  static constexpr int values = 256;
  Half scale;
  uint8_t points[32];
  uint16_t groups[8];
};

/// Nibble i of `high` has the 3 top bits of point i, then whether its levels are shifted down. Each entry of
/// `groups` has 3 bits of s for four groups of 16, then a nibble of the scale, which is a Half.
struct IQ1_M {
  static constexpr int values = 256;
  uint8_t points[32];
  uint8_t high[16];
  uint16_t groups[4];
};

/// For 32 values, a little-endian word with 7 sign bits for each 8, then 4 bits of s.
struct SignsAndFactor {
  uint8_t bytes[4];
};

struct IQ2_XXS {
  static constexpr int values = 256;
  Half scale;
  struct {
    uint8_t points[4];
    SignsAndFactor rest;
  } groups[8];
};

/// Each entry of `points` has 9 bits of a point, then 7 sign bits. Each group of 16 has a nibble of s.
struct IQ2_XS {
  static constexpr int values = 256;
  Half scale;
  uint16_t points[32];
  uint8_t groups[8];
};

/// Each point has 2 top bits in `high`, and each group of 16 has a nibble of s.
struct IQ2_S {
  static constexpr int values = 256;
  Half scale;
  uint8_t points[32];
  uint8_t signs[32];
  uint8_t high[8];
  uint8_t groups[8];
};

/// Points have 4 values.
struct IQ3_XXS {
  static constexpr int values = 256;
  Half scale;
  uint8_t points[64];
  SignsAndFactor groups[8];
};

/// Points have 4 values and a top bit in `high`. Each group of 32 has a nibble of s.
struct IQ3_S {
  static constexpr int values = 256;
  Half scale;
  uint8_t points[64];
  uint8_t high[8];
  uint8_t signs[32];
  uint8_t groups[4];
};

static_assert(sizeof(IQ1_S) == 50 && sizeof(IQ1_M) == 56 && sizeof(IQ3_XXS) == 98 && sizeof(IQ3_S) == 110);
static_assert(sizeof(IQ2_XXS) == 66 && sizeof(IQ2_XS) == 74 && sizeof(IQ2_S) == 82);

}  // namespace norma::quant
