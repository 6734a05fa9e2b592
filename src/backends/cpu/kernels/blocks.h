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
//                                the signed factors, or unsigned mins, of groups 4 i to 4 i + 3;
//   period                       optionally, how many slices to unroll so that the shifts in codes() are
//   constant; FileBlock, transcode(from)   only if Block is not the file's own. It must keep every value
//   exactly.

#include <type_traits>

#include "backends/cpu/kernels/panel.h"

namespace norma::cpu::NORMA_ISA {

constexpr int slice_size = 32;
constexpr int slice_quads = slice_size / 4;
constexpr int chunk_slices = chunk_size / slice_size;

template <int period>
void for_each_slice(size_t slices, auto body) {
  _Pragma("GCC unroll 1") for (size_t i = 0; i < slices / period; ++i) {
    NORMA_UNROLL for (int j = 0; j < period; ++j) {
      if (period > 2) asm volatile("" ::: "memory");  // Loading a word again is cheaper than spilling it.
      body(i * period + j);
    }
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
};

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

  /// Puts one row's block in its place among the panel's.
  static void interleave(const void* block, int row, std::byte* to) {
    const auto* from = static_cast<const std::byte*>(block);
    NORMA_UNROLL for (size_t at = 0; at < word_bytes; at += 4) {
      store(to + at * panel_rows + 4 * row,
            load<uint32_t>(from + (at < Format::halves_at ? at : at + half_bytes)));
    }
    for (size_t at = 0; at < half_bytes; at += 2) {
      store(to + (word_bytes + at) * panel_rows + 2 * row, load<uint16_t>(from + Format::halves_at + at));
    }
  }

 private:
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

  static void pack(const std::byte* rows, int count, int inputs, std::byte* panel) {
    if (count < panel_rows) __builtin_memset(panel, 0, bytes(inputs));
    for (int row = 0; row < count; ++row) {
      for (std::byte* to = panel; to < panel + bytes(inputs); to += block_bytes) {
        if constexpr (requires { typename Format::FileBlock; }) {
          const Block block = Format::transcode(load<typename Format::FileBlock>(rows));
          BlockView<Format>::interleave(&block, row, to);
          rows += sizeof(typename Format::FileBlock);
        } else {
          BlockView<Format>::interleave(rows, row, to);
          rows += sizeof(Block);
        }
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

  /// Called for each slice, it keeps memory streaming.
  NORMA_INLINE static void read_ahead(ReadAhead ahead, size_t slice) {
    ahead.fetch<block_bytes / block_slices>(slice);
  }

 private:
  const std::byte* data_;
};

/// `bits` bits of each byte, starting at bit `first`.
NORMA_INLINE U32 byte_fields(U32 word, int first, int bits) {
  return word >> first & ((1U << bits) - 1) * 0x01010101;
}

/// The same, moved to bit `to`.
NORMA_INLINE U32 byte_fields(U32 word, int first, int bits, int to) {
  return (first > to ? word >> (first - to) : word << (to - first)) & (((1U << bits) - 1) << to) * 0x01010101;
}

}  // namespace norma::cpu::NORMA_ISA
