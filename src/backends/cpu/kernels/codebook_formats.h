#pragma once

// IQ1 to IQ3. A panel keeps the indices of their points, so that it is hardly larger than the file. Just
// before a chunk is multiplied, its points are looked up, which leaves a nibble for each value in the
// first-level cache.

#include "backends/cpu/kernels/codebook_blocks.h"
#include "backends/cpu/kernels/strips.h"
#include "quant/codebooks.h"
#include "quant/indexed.h"

namespace norma::cpu::NORMA_ISA {

struct NibbleBlock {
  static constexpr int values = chunk_size;
  uint8_t eights[chunk_size / 8][4];  // The low nibbles are four codes, and the high ones the next four.
  uint8_t factors[16];
  Half scale;
};

template <const quant::Levels& levels, int reach = 32>
struct LevelNibbles : OneScale<NibbleBlock> {
  static constexpr Coding coding{.reach = reach, .zero = reach, .group = 16, .nested = true};

  static F32 scale(auto block) { return OneScale::scale(block) * levels.unit; }
  static U32 factors(auto block, int i) { return block.word(offsetof(Block, factors), i); }

  static U32 codes(auto block, size_t slice, int quad) {
    const U32 eight = block.word(offsetof(Block, eights), 4 * slice + quad / 2);
    return codes_of_levels<coding, levels.values>(byte_fields(eight, quad % 2 * 4, 4));
  }
};

/// A codebook with 16 bits for each point, laid out so that one swap_bits() makes nibbles of two points.
template <const auto& codebook>
struct PointTable {
  static constexpr int size = codebook.size();
  static constexpr int point_values = sizeof(codebook[0]);
  static constexpr int code_bits = 16 / point_values;

  alignas(cache_line) uint16_t points[size]{};

  consteval PointTable() {
    for (int at = 0; at < size; ++at) {
      for (int i = 0; i < point_values; ++i)
        points[at] |= (codebook[at] >> 8 * i & 0xFF) << (i % 2 * 8 + i % 4 / 2 * code_bits + i / 4 * 4);
    }
  }
};

/// Replaces each 16-bit index with its point.
template <int size, int count>
NORMA_INLINE void look_up_points(const uint16_t (&table)[size], U32 (&pairs)[count]) {
  if constexpr (size <= register_table_size) {
    for (U32& pair : pairs) pair = as<U32>(look_up_words<size>(table, as<U16>(pair)));
  } else {  // Plain loads and stores beat gathers, and `volatile` keeps them plain.
    auto* each = reinterpret_cast<volatile uint16_t*>(pairs);
    NORMA_UNROLL for (int i = 0; i < 2 * count * lanes; ++i) each[i] = table[each[i]];
  }
}

/// All in words. Bit j of each half of a word of `top_bits` belongs to the jth of 16 pairs of indices.
template <int points, int extra_bits, int sign_words, int factor_words>
struct PointBlock {
  static constexpr int values = chunk_size;
  uint8_t indices[points / 4 + extra_bits * points / 32][4];  // Their low bytes, and then `top_bits`.
  uint8_t signs[sign_words][4];
  uint8_t factors[factor_words][4];
  Half scale;
};

/// How a type's signs join its codes.
enum class Signs { OfEachValue, OfEachPoint };

template <class File, const auto& codebook, class Nibbles, int group, Signs signs = Signs::OfEachValue>
class Points {
  static constexpr PointTable<codebook> table{};
  static constexpr int points = chunk_size / table.point_values;
  static constexpr int pairs = points / 2;
  static constexpr int extra_bits = __builtin_ctz(table.size) - 8;

 public:
  using FileBlock = File;
  using Block = PointBlock<points, extra_bits, signs == Signs::OfEachValue ? chunk_slices : 1, 32 / group>;
  using Expanded = Nibbles;
  static constexpr size_t halves_at = offsetof(Block, scale);
  static constexpr int halves = 1;
  static constexpr Coding coding = Nibbles::coding;

  static void transcode(const FileBlocks& file, auto to) {
    PointFields from;
    read_points<File>(file, from);
    to.set_u16(offsetof(Block, scale), from.scale);
    const U32 nibbles[] = {from.factors[0] | from.factors[1] << 4, from.factors[2] | from.factors[3] << 4};
    if constexpr (group == 32) {
      to.set_word(offsetof(Block, factors), 0, (nibbles[0] & even_bytes) | (nibbles[1] & ~even_bytes));
    } else {
      for (int i = 0; i < 2; ++i) to.set_word(offsetof(Block, factors), i, nibbles[i]);
    }
    for (size_t i = 0; i < sizeof(Block::signs) / 4; ++i) {
      to.set_word(offsetof(Block, signs), i,
                  signs == Signs::OfEachValue ? bits_by_quad(from.signs[i]) : from.signs[i]);
    }
    keep_indices(from.indices, to);
  }

  static void expand(BlockView<Points> from, BlockView<Nibbles, std::byte> to) {
    to.set_u16(offsetof(NibbleBlock, scale), from.u16(offsetof(Block, scale)));
    NORMA_UNROLL for (int i = 0; i < 4; ++i) {
      U32 nibbles = from.word(offsetof(Block, factors), group == 32 ? 0 : i / 2);
      if constexpr (group == 32) nibbles = each_twice(nibbles >> i / 2 * 8 & even_bytes, U32{});
      to.set_word(offsetof(NibbleBlock, factors), i, byte_fields(nibbles, i % 2 * 4, 4) << 1 | 0x01010101);
    }

    U32 found[pairs];
    for (int run = 0; run < pairs / 16; ++run) {
      NORMA_UNROLL for (int j = 0; j < 16; ++j) found[16 * run + j] = index_pair(from, run, j);
    }
    look_up_points(table.points, found);
    for (int slice = 0; slice < chunk_slices; ++slice) {
      NORMA_UNROLL for (int i = 0; i < 4; ++i)
          to.set_word(offsetof(NibbleBlock, eights), 4 * slice + i,
                      magnitudes(found + slice * (pairs / chunk_slices), i) | sign_bits(from, slice, i));
    }
  }

 private:
  static constexpr uint32_t even_bytes = 0x00FF00FF;

  static size_t top_bits_at(int run, int bit) { return points / 4 + run * extra_bits + bit; }

  static void keep_indices(const U32* indices, auto to) {
    for (int run = 0; run < pairs / 16; ++run) {
      U32 top_bits[3] = {};
      _Pragma("GCC unroll 1") for (int j = 16; j > 0; j -= 2) {
        const U32* four = indices + 32 * run + 2 * (j - 2);
        const U32 both[] = {four[0] | four[1] << 16, four[2] | four[3] << 16};
        to.set_word(offsetof(Block, indices), 8 * run + j / 2 - 1,
                    (both[0] & even_bytes) | (both[1] & even_bytes) << 8);
        NORMA_UNROLL for (int bit = 0; bit < extra_bits; ++bit) top_bits[bit] =
            top_bits[bit] << 2 | (both[1] >> (7 + bit) & 0x00020002) | (both[0] >> (8 + bit) & 0x00010001);
      }
      NORMA_UNROLL for (int bit = 0; bit < extra_bits; ++bit)
          to.set_word(offsetof(Block, indices), top_bits_at(run, bit), top_bits[bit]);
    }
  }

  static U32 index_pair(BlockView<Points> from, int run, int j) {
    U32 pair = from.word(offsetof(Block, indices), 8 * run + j / 2) >> j % 2 * 8 & even_bytes;
    NORMA_UNROLL for (int bit = 0; bit < extra_bits; ++bit) pair |=
        moved(from.word(offsetof(Block, indices), top_bits_at(run, bit)), j, 8 + bit) & 0x01000100 << bit;
    return pair;
  }

  static U32 moved(U32 word, int from, int to) {
    return from > to ? word >> (from - to) : word << (to - from);
  }

  /// The ith eight of a slice, from its pairs of points.
  static U32 magnitudes(const U32* found, int i) {
    if constexpr (table.point_values == 4) return swap_bits(found[i], 0x0000F0F0, 12);
    return swap_bits(found[i / 2], 0x0000CCCC, 14) >> i % 2 * 2 & 0x33333333;
  }

  static U32 sign_bits(BlockView<Points> from, int slice, int i) {
    constexpr int bit = table.point_values == 4 ? 3 : 2;
    if constexpr (signs == Signs::OfEachValue)
      return moved(from.word(offsetof(Block, signs), slice), i, bit) & 0x11111111U << bit;
    return as<U32>(as<I32>(from.word(offsetof(Block, signs)) << (31 - 4 * slice - i)) >> 31) & 0x44444444;
  }
};

using IQ1Nibbles = LevelNibbles<quant::iq1_levels>;
using IQ2Nibbles = LevelNibbles<quant::iq2_levels, 43>;

using IQ1_S = Points<quant::IQ1_S, quant::iq1_codebook, IQ1Nibbles, 32, Signs::OfEachPoint>;
using IQ1_M = Points<quant::IQ1_M, quant::iq1_codebook, IQ1Nibbles, 16, Signs::OfEachPoint>;
using IQ2_XXS = Points<quant::IQ2_XXS, quant::iq2_xxs_codebook, IQ2Nibbles, 32>;
using IQ2_XS = Points<quant::IQ2_XS, quant::iq2_xs_codebook, IQ2Nibbles, 16>;
using IQ2_S = Points<quant::IQ2_S, quant::iq2_s_codebook, IQ2Nibbles, 16>;
using IQ3_XXS = Points<quant::IQ3_XXS, quant::iq3_xxs_codebook, LevelNibbles<quant::iq3_xxs_levels>, 32>;
using IQ3_S = Points<quant::IQ3_S, quant::iq3_s_codebook, LevelNibbles<quant::iq3_s_levels>, 32>;

/// `multiply` is for panels of Format::Expanded.
template <class Format, void (*multiply)(const Product&)>
[[gnu::flatten]] void look_up_and_multiply(const Product& product) {
  using Packed = PackedChunk<Format>;
  constexpr size_t stride = PackedChunk<typename Format::Expanded>::block_bytes;
  alignas(cache_line) std::byte expanded[strip_panels * stride];
  Product part = product;
  part.panels = expanded;
  part.panel_stride = stride;
  part.inputs = chunk_size;
  for_each_chunk<Packed>(product, product.row_count < rows_worth_sharing, [&](StripChunk<Packed> chunk) {
    for (int i = 0; i < chunk.count; ++i) {
      for (int v = 0; v < panel_vectors; ++v) {
        constexpr size_t share = Packed::block_bytes / panel_vectors;
        prefetch(chunk.later(chunk.first + i, 2) + v * share, share);
        Format::expand({chunk.weights(chunk.first + i), v}, {expanded + i * stride, v});
      }
    }
    const Tile tile = chunk.tile(chunk.first);
    part.panel_count = chunk.count;
    part.records = tile.records;
    part.sums = tile.sums;
    multiply(part);
  });
}

}  // namespace norma::cpu::NORMA_ISA
