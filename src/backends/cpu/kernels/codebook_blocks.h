#pragma once

// Reads the blocks of quant/lattices.h, with a row in each lane, and looks up their points.

#include "backends/cpu/kernels/formats.h"
#include "quant/codebooks.h"
#include "quant/lattices.h"

namespace norma::cpu::NORMA_ISA {

/// A quant::IndexedBlock in each lane.
struct IndexedBlocks {
  U32 scale;
  U32 fields[4];   // A byte for each group of 16, whose factor is twice that and 1.
  U32 eights[32];  // The low nibbles are four codes, and the high ones the next four.
};

template <size_t size>
struct Points {
  uint32_t words[size];
};

/// A codebook with each point as one of IndexedBlocks::eights.
template <class Point, size_t size>
consteval Points<size> as_nibbles(const std::array<Point, size>& codebook) {
  Points<size> points{};
  for (size_t i = 0; i < size; ++i)
    points.words[i] = static_cast<uint32_t>(codebook[i] | uint64_t{codebook[i]} >> 32 << 4);
  return points;
}

/// Replaces each index with its point. Plain loads and stores beat gathers, and `volatile` keeps them plain.
template <const auto& codebook, int count>
NORMA_INLINE void look_up_points(U32 (&indices)[count]) {
  static constexpr auto points = as_nibbles(codebook);
  auto* each = reinterpret_cast<volatile uint32_t*>(indices);
  NORMA_UNROLL for (int i = 0; i < count * lanes; ++i) each[i] = points.words[each[i]];
}

/// Field `index` of an array of fields, lowest first. None may cross words.
template <int bits>
NORMA_INLINE U32 field_at(const U32* words, int index) {
  return words[index / (32 / bits)] >> index % (32 / bits) * bits & ((1U << bits) - 1);
}

/// Moves each of eight bits to the lowest bit of its code's nibble.
NORMA_INLINE U32 bit_for_each_code(U32 bits) {
  bits |= bits << 7;
  return (bits | bits << 14) & 0x11111111;
}

/// The same for seven, and an eighth that makes their count even.
NORMA_INLINE U32 even_bit_for_each_code(U32 bits) {
  U32 parity = bits ^ bits << 4;
  parity ^= parity << 2;
  return bit_for_each_code(bits | ((parity ^ parity << 1) & 0x80));
}

/// The fields of two groups of 32.
NORMA_INLINE U32 each_twice(U32 first, U32 second) {
  const U32 both = first | second << 16;
  return both | both << 8;
}

/// For blocks with a nibble for each group of 16.
NORMA_INLINE void read_nibble_fields(const FileBlocks& from, size_t offset, IndexedBlocks& to) {
  from.for_each_word(offset, 2, [&](int i, U32 word) {
    to.fields[2 * i] = nibbles_as_bytes(word);
    to.fields[2 * i + 1] = nibbles_as_bytes(word >> 16);
  });
}

/// Adds what eight quant::SignsAndFactor hold.
NORMA_INLINE void add_signs_and_fields(const U32 (&groups)[8], int sign_bit, IndexedBlocks& to) {
  for (int i = 0; i < 4; ++i) to.fields[i] = each_twice(groups[2 * i] >> 28, groups[2 * i + 1] >> 28);
  for (int group = 0; group < 8; ++group) {
    NORMA_UNROLL for (int i = 0; i < 4; ++i) to.eights[4 * group + i] |=
        even_bit_for_each_code(field_at<7>(groups + group, i)) << sign_bit;
  }
}

NORMA_INLINE void add_signs(const FileBlocks& from, size_t offset, int sign_bit, IndexedBlocks& to) {
  from.for_each_word(offset, 8, [&](int group, U32 word) {
    NORMA_UNROLL for (int i = 0; i < 4; ++i) to.eights[4 * group + i] |=
        bit_for_each_code(field_at<8>(&word, i)) << sign_bit;
  });
}

/// A byte for each index, under the `top_bits(i)` of index i.
template <int count>
NORMA_INLINE void read_indices(const FileBlocks& from, size_t offset, U32 (&indices)[count], auto top_bits) {
  from.for_each_word(offset, count / 4, [&](int at, U32 word) {
    NORMA_UNROLL for (int i = 0; i < 4; ++i) indices[4 * at + i] =
        field_at<8>(&word, i) | top_bits(4 * at + i) << 8;
  });
}

/// For points of four values.
template <const auto& codebook>
NORMA_INLINE void read_half_points(const FileBlocks& from, size_t offset, IndexedBlocks& to, auto top_bits) {
  U32 points[64];
  read_indices(from, offset, points, top_bits);
  look_up_points<codebook>(points);
  for (int i = 0; i < 32; ++i) to.eights[i] = points[2 * i] | points[2 * i + 1] << 4;
}

/// Bit 2 of all eight codes, where bit `bit` of `word` is set.
NORMA_INLINE U32 shifted_down(U32 word, int bit) {
  return as<U32>(as<I32>(word << (31 - bit)) >> 31) & 0x44444444;
}

template <class Block>
void read_indexed(const FileBlocks& from, IndexedBlocks& to);

template <>
NORMA_INLINE void read_indexed<quant::IQ1_S>(const FileBlocks& from, IndexedBlocks& to) {
  using Block = quant::IQ1_S;
  to.scale = from.low_u16(offsetof(Block, scale));
  U32 pairs[4];
  from.read(offsetof(Block, groups), pairs);
  read_indices(from, offsetof(Block, points), to.eights,
               [&](int i) { return pairs[i / 8] >> (i / 4 % 2 * 16 + i % 4 * 3) & 7; });
  look_up_points<quant::iq1_codebook>(to.eights);
  for (int pair = 0; pair < 4; ++pair) {
    to.fields[pair] = each_twice(pairs[pair] >> 12 & 7, pairs[pair] >> 28 & 7);
    NORMA_UNROLL for (int i = 0; i < 8; ++i) to.eights[8 * pair + i] |=
        shifted_down(pairs[pair], i / 4 * 16 + 15);
  }
}

template <>
NORMA_INLINE void read_indexed<quant::IQ1_M>(const FileBlocks& from, IndexedBlocks& to) {
  using Block = quant::IQ1_M;
  U32 high[4];
  U32 groups[2];
  from.read(offsetof(Block, high), high);
  from.read(offsetof(Block, groups), groups);
  read_indices(from, offsetof(Block, points), to.eights, [&](int i) { return field_at<4>(high, i) & 7; });
  look_up_points<quant::iq1_codebook>(to.eights);
  to.scale = U32{};
  for (int quarter = 0; quarter < 4; ++quarter) {
    const U32 entry = field_at<16>(groups, quarter);
    to.scale |= entry >> 12 << 4 * quarter;
    to.fields[quarter] = U32{};
    NORMA_UNROLL for (int i = 0; i < 4; ++i) to.fields[quarter] |= field_at<3>(&entry, i) << 8 * i;
    NORMA_UNROLL for (int i = 0; i < 8; ++i) to.eights[8 * quarter + i] |=
        shifted_down(high[quarter], 4 * i + 3);
  }
}

template <>
NORMA_INLINE void read_indexed<quant::IQ2_XXS>(const FileBlocks& from, IndexedBlocks& to) {
  using Block = quant::IQ2_XXS;
  to.scale = from.low_u16(offsetof(Block, scale));
  U32 rest[8];
  from.for_each_word(offsetof(Block, groups), 16, [&](int at, U32 word) {
    if (at % 2 == 1) {
      rest[at / 2] = word;
    } else {
      NORMA_UNROLL for (int i = 0; i < 4; ++i) to.eights[2 * at + i] = field_at<8>(&word, i);
    }
  });
  look_up_points<quant::iq2_xxs_codebook>(to.eights);
  add_signs_and_fields(rest, 2, to);
}

template <>
NORMA_INLINE void read_indexed<quant::IQ2_XS>(const FileBlocks& from, IndexedBlocks& to) {
  using Block = quant::IQ2_XS;
  to.scale = from.low_u16(offsetof(Block, scale));
  read_nibble_fields(from, offsetof(Block, groups), to);
  U32 points[16];
  from.read(offsetof(Block, points), points);
  _Pragma("GCC unroll 2") for (int i = 0; i < 32; ++i) to.eights[i] = field_at<16>(points, i) & 511;
  look_up_points<quant::iq2_xs_codebook>(to.eights);
  _Pragma("GCC unroll 2") for (int i = 0; i < 32; ++i) to.eights[i] |=
      even_bit_for_each_code(field_at<16>(points, i) >> 9) << 2;
}

template <>
NORMA_INLINE void read_indexed<quant::IQ2_S>(const FileBlocks& from, IndexedBlocks& to) {
  using Block = quant::IQ2_S;
  to.scale = from.low_u16(offsetof(Block, scale));
  read_nibble_fields(from, offsetof(Block, groups), to);
  U32 high[2];
  from.read(offsetof(Block, high), high);
  read_indices(from, offsetof(Block, points), to.eights, [&](int i) { return field_at<2>(high, i); });
  look_up_points<quant::iq2_s_codebook>(to.eights);
  add_signs(from, offsetof(Block, signs), 2, to);
}

template <>
NORMA_INLINE void read_indexed<quant::IQ3_XXS>(const FileBlocks& from, IndexedBlocks& to) {
  using Block = quant::IQ3_XXS;
  to.scale = from.low_u16(offsetof(Block, scale));
  read_half_points<quant::iq3_xxs_codebook>(from, offsetof(Block, points), to, [](int) { return U32{}; });
  U32 groups[8];
  from.read(offsetof(Block, groups), groups);
  add_signs_and_fields(groups, 3, to);
}

template <>
NORMA_INLINE void read_indexed<quant::IQ3_S>(const FileBlocks& from, IndexedBlocks& to) {
  using Block = quant::IQ3_S;
  to.scale = from.low_u16(offsetof(Block, scale));
  U32 high[2];
  from.read(offsetof(Block, high), high);
  read_half_points<quant::iq3_s_codebook>(from, offsetof(Block, points), to,
                                          [&](int i) { return field_at<1>(high, i); });
  add_signs(from, offsetof(Block, signs), 3, to);
  U32 groups[1];
  from.read(offsetof(Block, groups), groups);
  for (int i = 0; i < 4; ++i)
    to.fields[i] = each_twice(field_at<4>(groups, 2 * i), field_at<4>(groups, 2 * i + 1));
}

}  // namespace norma::cpu::NORMA_ISA
