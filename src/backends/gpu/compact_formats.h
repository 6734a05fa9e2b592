#pragma once

// Layouts that keep a type's own bits, for the types that every Format would widen by over a tenth. Tiles,
// chunks and lanes are as in formats.h. For each of its two rows a lane has a record of 32 weights:
//
//   words:  codes, or the low bytes of points | perhaps a flag for each weight
//   extras: factors | each point's high bits | perhaps flags that whole points share
//
// A chunk holds word 0 of row g for every lane, then word 1 and so on, the same for row g + 8, the extras as
// one string of bits in that order, and last the halves that each row's lanes share.
//
// A weight is level[code] * scale + offset, with a code of 4 bits. Word i of codes has weights 8i to 8i + 7,
// a nibble each. Narrower codes share a word: with 2 bits those of word 1 are above those of word 0 in each
// nibble, and so on.

#include "backends/gpu/formats.h"

namespace norma::gpu {

struct CompactFormat {
  /// One more bit of each code.
  enum class Flags {
    None,
    ByWeight,  // A word, laid out as codes of 1 bit.
    Even,  // The same, but a point has an even count. So its last is left out, and 4 extras take their place.
    ByPoint,
    ByRecord,
  };

  enum class Scales {
    None,           // The codes are E4M3 floats, a byte each.
    Shared,         // The row's half.
    SharedByPairs,  // One for each two lanes.
    Odd,            // The row's half * (2 factor + 1).
    Centred,        // The row's half * (factor - 32).
    WithOffsets,    // The row's two halves, times a nibble each.
    Half,           // A factor is the scale itself.
    TwoHalves,      // And the offset.
    TopOfHalf,      // Its high byte, which is enough for a power of two.
    E4M3,           // 128 * the half that has these bits below its sign and top bit.
  };

  int code_bits;  // Or 0 if each 8 or 4 weights are a point of a codebook.
  Scales scales;
  int factor_bits = 0;
  int factors = 1;  // In a record.
  Flags flags = Flags::None;
  int flag_bit =
      0;  // Of a code. As bit 4 it adds 16 to the level, and its word has a byte for each 4 weights.
  int point_size = 0;
  int high_bits = 0;  // Of a point's number.

  constexpr int points() const { return code_bits == 0 ? lane_inputs / point_size : 0; }
  constexpr int code_words() const { return code_bits == 0 ? points() / 4 : code_bits; }
  constexpr int words() const {
    return code_words() + (flags == Flags::ByWeight || flags == Flags::Even ? 1 : 0);
  }

  // Among the extras.
  constexpr int first_high_bit() const { return factors * factor_bits; }
  constexpr int first_flag() const { return first_high_bit() + points() * high_bits; }

  /// Those that are not in the word of flags.
  constexpr int string_bits() const {
    const int shared_flags = flags == Flags::ByPoint ? points() : flags == Flags::ByRecord ? 1 : 0;
    return first_flag() + shared_flags - (flags == Flags::Even ? 4 : 0);
  }

  constexpr int shared_halves() const {
    if (scales == Scales::SharedByPairs || scales == Scales::WithOffsets) return 2;
    return scales == Scales::Shared || scales == Scales::Odd || scales == Scales::Centred ? 1 : 0;
  }

  // Bytes into a chunk. `row` is 0 or 1.
  constexpr int offset_of_word(int row, int lane, int word) const {
    return 4 * ((row * words() + word) * warp_size + lane);
  }
  constexpr int offset_of_string() const { return offset_of_word(2, 0, 0); }
  constexpr int offset_of_shared(int row, int lane) const {
    return offset_of_string() + 2 * warp_size * string_bits() / 8 +
           2 * shared_halves() * (8 * row + lane / 4);
  }
  constexpr int chunk_bytes() const { return offset_of_shared(2, 0); }
};

constexpr int compact_format_count = 20;

constexpr CompactFormat compact_format_at(int index) {
  using enum CompactFormat::Scales;
  using Flags = CompactFormat::Flags;
  constexpr CompactFormat all[compact_format_count] = {
      {4, Centred, 6},                            // IQ4_XS
      {4, TopOfHalf, 8},                          // MXFP4
      {4, Half, 16},                              // IQ4_NL
      {4, E4M3, 8, 2},                            // NVFP4
      {4, TwoHalves, 32},                         // Q4_1
      {4, TwoHalves, 32, 1, Flags::ByWeight, 4},  // Q5_1
      {2, Centred, 6, 2, Flags::ByWeight, 2},     // Q3_K
      {2, WithOffsets, 8, 2},                     // Q2_K
      {0, Odd, 4, 1, Flags::ByWeight, 3, 4, 1},   // IQ3_S
      {0, Odd, 4, 1, Flags::Even, 3, 4, 0},       // IQ3_XXS
      {0, Odd, 4, 2, Flags::ByWeight, 2, 8, 2},   // IQ2_S
      {0, Odd, 4, 2, Flags::Even, 2, 8, 1},       // IQ2_XS
      {0, Odd, 4, 1, Flags::Even, 2, 8, 0},       // IQ2_XXS
      {0, Odd, 3, 2, Flags::ByPoint, 2, 8, 3},    // IQ1_M
      {0, Odd, 3, 1, Flags::ByRecord, 2, 8, 3},   // IQ1_S
      {2, Shared},                                // TQ2_0
      {0, Shared, 0, 1, Flags::None, 0, 8, 5},    // TQ1_0, whose points are all 3^8
      {2, SharedByPairs},                         // Q2_0
      {1, Shared},                                // Q1_0
      {8, None}};                                 // F8_E4M3
  return all[index];
}

/// What a kernel needs beside a matrix's chunks.
struct CompactCodes {
  int format = -1;                     // Its index, or -1 for a matrix in a Format.
  const uint32_t* codebook = nullptr;  // A nibble for each weight of a point.
  uint32_t levels[4] = {};             // A byte for each code, plus 128.
};

}  // namespace norma::gpu
