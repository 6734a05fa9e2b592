#pragma once

// How blocks of quantized weights lie in a panel, and what a format must say about them.
//
// A format is a struct with:
//   Block                        its struct in a panel;
//   halves_at, halves            where Block's 16-bit fields are, and how many. The rest is 32-bit words;
//   coding                       see Coding;
//   codes(block, slice, quad)    codes 32 slice + 4 quad and the next three, a byte each;
//   scale(block, group)          and, with mins, min(block, group), unless nested;
//   scale(block), factors(block, i), and with mins min_scale(block), mins(block, i), if nested. Word i holds
//                                the factors or mins of groups 4 i to 4 i + 3. With mins, none is negative;
//   period                       optionally, how many slices to unroll, so that codes() has constant shifts;
//   FileBlock, transcode(from)   only if Block is not the file's own. It must keep every value exactly.

#include <type_traits>

#include "backends/cpu/kernels/panel.h"

namespace norma::cpu::NORMA_ISA {

constexpr int slice_size = 32;
constexpr int slice_quads = slice_size / 4;
constexpr int chunk_slices = chunk_size / slice_size;

template <int period>
void for_each_slice(size_t slices, auto body) {
  _Pragma("GCC unroll 1") for (size_t i = 0; i < slices / period; ++i) {
    NORMA_UNROLL for (int j = 0; j < period; ++j) body(i * period + j);
  }
}

/// In each group, value = scale * (code - zero) + min. If nested, a block is a whole chunk, and
/// value = scale * factor * (code - zero) - min_scale * min, with small integers for factor and min.
struct Coding {
  static constexpr int signed_byte = 128;

  int reach;  // The largest |code - zero|. With `signed_byte`, codes are signed and zero is 0.
  int zero = 0;
  int group = 32;
  bool nested = false;
  bool mins = false;
  bool paired = false;  // See paired_products.cpp.
};

using FourWords = uint32_t __attribute__((vector_size(16)));

/// One block of each of a vector's rows. Fields are named by their offsets in Format::Block.
template <class Format>
class BlockView {
 public:
  static constexpr size_t half_bytes = 2 * Format::halves;
  static constexpr size_t word_bytes = sizeof(typename Format::Block) - half_bytes;
  static_assert(word_bytes % 4 == 0 && Format::halves_at % 4 == 0);

  BlockView(const std::byte* block, int v) : block_(block), v_(v) {}

  /// Word `index` of the array at `offset`.
  U32 word(size_t offset, size_t index = 0) const {
    const size_t first = offset < Format::halves_at ? offset : offset - half_bytes;
    return load<U32>(block_ + index * 4 * panel_rows + (first * panel_rows + v_ * vector_bytes));
  }

  F32 half(size_t offset) const { return load_halves(half_at(offset)); }
  U32 u16(size_t offset) const { return load_u16(half_at(offset)); }

  /// Puts the blocks of four rows, of which the first is `row`, in their places among the panel's.
  static void interleave(const std::byte* blocks, size_t stride, int row, std::byte* to) {
    constexpr size_t after_halves = Format::halves_at + half_bytes;
    interleave_words<Format::halves_at>(blocks, stride, to + 4 * row);
    interleave_words<sizeof(typename Format::Block) - after_halves>(
        blocks + after_halves, stride, to + Format::halves_at * panel_rows + 4 * row);
    for (size_t at = 0; at < half_bytes; at += 2) {
      NORMA_UNROLL for (int i = 0; i < 4; ++i) {
        store(to + (word_bytes + at) * panel_rows + 2 * (row + i),
              load<uint16_t>(blocks + i * stride + Format::halves_at + at));
      }
    }
  }

 private:
  template <size_t bytes>
  static void interleave_words(const std::byte* from, size_t stride, std::byte* to) {
    size_t at = 0;
    for (; at + sizeof(FourWords) <= bytes; at += sizeof(FourWords)) {
      FourWords square[4];
      NORMA_UNROLL for (int i = 0; i < 4; ++i) square[i] = load<FourWords>(from + i * stride + at);
      transpose(square);
      NORMA_UNROLL for (int i = 0; i < 4; ++i) store(to + (at + 4 * i) * panel_rows, square[i]);
    }
    for (; at < bytes; at += 4) {
      NORMA_UNROLL for (int i = 0; i < 4; ++i)
          store(to + at * panel_rows + 4 * i, load<uint32_t>(from + i * stride + at));
    }
  }

  const std::byte* half_at(size_t offset) const {
    return block_ + (word_bytes + offset - Format::halves_at) * panel_rows + v_ * vector_bytes / 2;
  }

  const std::byte* block_;
  int v_;
};

/// A chunk of a panel, as it was packed.
template <class Format>
class PackedChunk {
 public:
  using Block = typename Format::Block;
  static constexpr int block_slices = Block::values / slice_size;
  static constexpr int block_groups = Block::values / Format::coding.group;
  static constexpr size_t block_bytes = sizeof(Block) * panel_rows;

  static constexpr int period = [] {
    if constexpr (requires { Format::period; }) return Format::period;
    return 1;
  }();

  static constexpr size_t bytes(int values) { return values / Block::values * block_bytes; }

  [[gnu::flatten]] static void pack(const std::byte* rows, int count, int inputs, std::byte* panel) {
    const size_t row_bytes = inputs / Block::values * file_block_bytes;
    for (int row = 0; row < panel_rows; row += 4) {
      const std::byte* from = rows + row * row_bytes;
      const std::byte* next_rows = from + 4 * row_bytes;
      for (std::byte* to = panel; to < panel + bytes(inputs); to += block_bytes, from += file_block_bytes) {
        prefetch(next_rows, 4 * file_block_bytes);
        next_rows += 4 * file_block_bytes;
        if (!is_transcoded && row + 4 <= count) {
          BlockView<Format>::interleave(from, row_bytes, row, to);
          continue;
        }
        Block blocks[4];
        for (int i = 0; i < 4; ++i) blocks[i] = row + i < count ? block_at(from + i * row_bytes) : Block{};
        BlockView<Format>::interleave(reinterpret_cast<const std::byte*>(blocks), sizeof(Block), row, to);
      }
    }
  }

  explicit PackedChunk(const std::byte* data) : data_(data) {}

  BlockView<Format> block(int v, size_t index = 0) const { return {data_ + index * block_bytes, v}; }

  U32 codes(int v, size_t slice, int quad) const {
    return Format::codes(block(v, slice / block_slices), slice % block_slices, quad);
  }

  F32 scale(int v, size_t group) const {
    return Format::scale(block(v, group / block_groups), group % block_groups);
  }
  F32 min(int v, size_t group) const {
    return Format::min(block(v, group / block_groups), group % block_groups);
  }

  /// Called for each quad, it keeps memory streaming.
  NORMA_INLINE static void read_ahead(ReadAhead ahead, size_t slice, int quad) {
    ahead.fetch<block_bytes / block_slices, slice_quads>(slice, quad);
  }

 private:
  static constexpr bool is_transcoded = requires { typename Format::FileBlock; };
  static constexpr size_t file_block_bytes = [] {
    if constexpr (is_transcoded) return sizeof(typename Format::FileBlock);
    return sizeof(Block);
  }();

  static Block block_at(const std::byte* in_file) {
    if constexpr (is_transcoded) {
      return Format::transcode(load<typename Format::FileBlock>(in_file));
    } else {
      return load<Block>(in_file);
    }
  }

  const std::byte* data_;
};

/// `bits` bits of each byte, starting at bit `first`.
NORMA_INLINE U32 byte_fields(U32 word, int first, int bits) {
  return word >> first & ((1U << bits) - 1) * 0x01010101;
}

}  // namespace norma::cpu::NORMA_ISA
