#pragma once

// One plain form for the types whose own layouts are intricate. Their decoders start from it.

#include "quant/blocks.h"
#include "quant/lattices.h"

namespace norma::quant {

/// A code stands for unit * values[code].
struct Levels {
  float unit;
  int8_t values[16];
};

inline constexpr Levels ternary_levels{1, {-1, 0, 1, 2}};
inline constexpr Levels q3_levels{1, {-4, -3, -2, -1, 0, 1, 2, 3}};

/// Bit 2 of a code shifts it down, and is the same in each 8 codes.
inline constexpr Levels iq1_levels{0.125F, {-7, 1, 9, 0, -9, -1, 7, 0}};

// The top bit of these codes is their sign.
inline constexpr Levels iq2_levels{0.125F, {8, 25, 43, 0, -8, -25, -43, 0}};
inline constexpr Levels iq3_xxs_levels{0.5F,
                                       {2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31}};
inline constexpr Levels iq3_s_levels{1, {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15}};

/// In group g of 16, value = scale * factors[g] * the code's level.
struct IndexedBlock {
  Half scale;
  int8_t factors[16];
  uint8_t codes[256];
};

/// Every factor is 1.
IndexedBlock indexed(const TQ1_0& block);
IndexedBlock indexed(const TQ2_0& block);

/// Factors are from -32 to 31.
IndexedBlock indexed(const Q3_K& block);

/// Factors are odd, from 1 to 31.
IndexedBlock indexed(const IQ1_S& block);
IndexedBlock indexed(const IQ1_M& block);
IndexedBlock indexed(const IQ2_XXS& block);
IndexedBlock indexed(const IQ2_XS& block);
IndexedBlock indexed(const IQ2_S& block);
IndexedBlock indexed(const IQ3_XXS& block);
IndexedBlock indexed(const IQ3_S& block);

}  // namespace norma::quant
