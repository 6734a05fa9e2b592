#pragma once

// Reads the blocks of quant/lattices.h, with a row in each lane. Their values come in fours or eights, each
// of which is a point of a codebook.

#include "backends/cpu/kernels/formats.h"
#include "quant/lattices.h"

namespace norma::cpu::NORMA_ISA {

/// What all those blocks hold.
struct PointFields {
  U32 scale;
  U32 factors[4];           // A byte for each group of 16, whose factor is twice that and 1.
  U32 indices[64];          // One for each point.
  U32 signs[chunk_slices];  // A bit for each value. In IQ1, the first word has one for each point.
};

/// Field `index` of an array of fields, lowest first. None may cross words.
template <int bits>
NORMA_INLINE U32 field_at(const U32* words, int index) {
  return words[index / (32 / bits)] >> index % (32 / bits) * bits & ((1U << bits) - 1);
}

/// Adds to the seven bits of each byte an eighth, which makes their count even.
NORMA_INLINE U32 with_even_parity(U32 bits) {
  U32 parity = bits ^ bits << 4;
  parity ^= parity << 2;
  return bits | ((parity ^ parity << 1) & 0x80808080);
}

/// The factors of two groups of 32.
NORMA_INLINE U32 each_twice(U32 first, U32 second) {
  const U32 both = first | second << 16;
  return both | both << 8;
}

/// For blocks with a nibble for each group of 16.
NORMA_INLINE void read_nibble_factors(const FileBlocks& from, size_t offset, PointFields& to) {
  from.for_each_word(offset, 2, [&](int i, U32 word) {
    to.factors[2 * i] = nibbles_as_bytes(word);
    to.factors[2 * i + 1] = nibbles_as_bytes(word >> 16);
  });
}

/// From eight quant::SignsAndFactor.
NORMA_INLINE void read_signs_and_factors(const U32 (&groups)[8], PointFields& to) {
  for (int i = 0; i < 4; ++i) to.factors[i] = each_twice(groups[2 * i] >> 28, groups[2 * i + 1] >> 28);
  for (int group = 0; group < 8; ++group) {
    U32 sevens{};
    NORMA_UNROLL for (int i = 0; i < 4; ++i) sevens |= field_at<7>(groups + group, i) << 8 * i;
    to.signs[group] = with_even_parity(sevens);
  }
}

/// A byte for each index, under the `top_bits(i)` of index i.
NORMA_INLINE void read_indices(const FileBlocks& from, size_t offset, int count, PointFields& to,
                               auto top_bits) {
  from.for_each_word(offset, count / 4, [&](int at, U32 word) {
    NORMA_UNROLL for (int i = 0; i < 4; ++i) to.indices[4 * at + i] =
        field_at<8>(&word, i) | top_bits(4 * at + i) << 8;
  });
}

template <class Block>
void read_points(const FileBlocks& from, PointFields& to);

template <>
NORMA_INLINE void read_points<quant::IQ1_S>(const FileBlocks& from, PointFields& to) {
  using Block = quant::IQ1_S;
  to.scale = from.low_u16(offsetof(Block, scale));
  U32 pairs[4];
  from.read(offsetof(Block, groups), pairs);
  read_indices(from, offsetof(Block, points), 32, to,
               [&](int i) { return pairs[i / 8] >> (i / 4 % 2 * 16 + i % 4 * 3) & 7; });
  to.signs[0] = U32{};
  NORMA_UNROLL for (int pair = 0; pair < 4; ++pair) {
    to.factors[pair] = each_twice(pairs[pair] >> 12 & 7, pairs[pair] >> 28 & 7);
    to.signs[0] |= ((pairs[pair] >> 15 & 1) | (pairs[pair] >> 27 & 16)) * 15 << 8 * pair;
  }
}

template <>
NORMA_INLINE void read_points<quant::IQ1_M>(const FileBlocks& from, PointFields& to) {
  using Block = quant::IQ1_M;
  U32 high[4];
  U32 groups[2];
  from.read(offsetof(Block, high), high);
  from.read(offsetof(Block, groups), groups);
  read_indices(from, offsetof(Block, points), 32, to, [&](int i) { return field_at<4>(high, i) & 7; });
  to.scale = to.signs[0] = U32{};
  NORMA_UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
    const U32 entry = field_at<16>(groups, quarter);
    to.scale |= entry >> 12 << 4 * quarter;
    to.factors[quarter] = U32{};
    NORMA_UNROLL for (int i = 0; i < 4; ++i) to.factors[quarter] |= field_at<3>(&entry, i) << 8 * i;
    NORMA_UNROLL for (int i = 0; i < 8; ++i) to.signs[0] |= (high[quarter] >> (4 * i + 3) & 1)
                                                            << (8 * quarter + i);
  }
}

template <>
NORMA_INLINE void read_points<quant::IQ2_XXS>(const FileBlocks& from, PointFields& to) {
  using Block = quant::IQ2_XXS;
  to.scale = from.low_u16(offsetof(Block, scale));
  U32 rest[8];
  from.for_each_word(offsetof(Block, groups), 16, [&](int at, U32 word) {
    if (at % 2 == 1) {
      rest[at / 2] = word;
    } else {
      NORMA_UNROLL for (int i = 0; i < 4; ++i) to.indices[2 * at + i] = field_at<8>(&word, i);
    }
  });
  read_signs_and_factors(rest, to);
}

template <>
NORMA_INLINE void read_points<quant::IQ2_XS>(const FileBlocks& from, PointFields& to) {
  using Block = quant::IQ2_XS;
  to.scale = from.low_u16(offsetof(Block, scale));
  read_nibble_factors(from, offsetof(Block, groups), to);
  U32 points[16];
  from.read(offsetof(Block, points), points);
  for (int slice = 0; slice < chunk_slices; ++slice) {
    U32 sevens{};
    NORMA_UNROLL for (int i = 0; i < 4; ++i) {
      const U32 point = field_at<16>(points + 2 * slice, i);
      to.indices[4 * slice + i] = point & 511;
      sevens |= point >> 9 << 8 * i;
    }
    to.signs[slice] = with_even_parity(sevens);
  }
}

template <>
NORMA_INLINE void read_points<quant::IQ2_S>(const FileBlocks& from, PointFields& to) {
  using Block = quant::IQ2_S;
  to.scale = from.low_u16(offsetof(Block, scale));
  read_nibble_factors(from, offsetof(Block, groups), to);
  U32 high[2];
  from.read(offsetof(Block, high), high);
  read_indices(from, offsetof(Block, points), 32, to, [&](int i) { return field_at<2>(high, i); });
  from.read(offsetof(Block, signs), to.signs);
}

template <>
NORMA_INLINE void read_points<quant::IQ3_XXS>(const FileBlocks& from, PointFields& to) {
  using Block = quant::IQ3_XXS;
  to.scale = from.low_u16(offsetof(Block, scale));
  read_indices(from, offsetof(Block, points), 64, to, [](int) { return U32{}; });
  U32 groups[8];
  from.read(offsetof(Block, groups), groups);
  read_signs_and_factors(groups, to);
}

template <>
NORMA_INLINE void read_points<quant::IQ3_S>(const FileBlocks& from, PointFields& to) {
  using Block = quant::IQ3_S;
  to.scale = from.low_u16(offsetof(Block, scale));
  U32 high[2];
  from.read(offsetof(Block, high), high);
  read_indices(from, offsetof(Block, points), 64, to, [&](int i) { return field_at<1>(high, i); });
  from.read(offsetof(Block, signs), to.signs);
  U32 groups[1];
  from.read(offsetof(Block, groups), groups);
  for (int i = 0; i < 4; ++i)
    to.factors[i] = each_twice(field_at<4>(groups, 2 * i), field_at<4>(groups, 2 * i + 1));
}

}  // namespace norma::cpu::NORMA_ISA
