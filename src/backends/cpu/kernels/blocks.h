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
//   rearranged(offset, word)     optionally, what the panel holds for the file's word at that offset;
//   FileBlock, transcode(from, to)  only if Block is not the file's own. It must keep every value exactly.

#include <type_traits>

#include "backends/cpu/kernels/file_blocks.h"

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
  bool sliced = false;  // Though it is nested, activations have a scale for each slice.
  bool paired = false;  // See paired_products.cpp.
};

/// One block of each of a vector's rows. Fields are named by their offsets in Format::Block.
template <class Format, class Byte = const std::byte>
class BlockView {
 public:
  static constexpr size_t half_bytes = 2 * Format::halves;
  static constexpr size_t word_bytes = sizeof(typename Format::Block) - half_bytes;
  static_assert(word_bytes % 4 == 0 && Format::halves_at % 4 == 0);

  BlockView(Byte* block, int v) : block_(block), v_(v) {}

  /// Word `index` of the array at `offset`.
  U32 word(size_t offset, size_t index = 0) const { return load<U32>(word_at(offset, index)); }
  F32 half(size_t offset) const { return load_halves(half_at(offset)); }
  U32 u16(size_t offset) const { return load_u16(half_at(offset)); }

  void set_word(size_t offset, size_t index, U32 word) const { store(word_at(offset, index), word); }
  void set_u16(size_t offset, U32 bits) const { store_low<uint16_t>(half_at(offset), bits); }

  /// For a Block that is the file's own.
  void copy(const FileBlocks& from) const {
    constexpr size_t after_halves = Format::halves_at + half_bytes;
    copy_words(from, 0, Format::halves_at);
    NORMA_UNROLL for (size_t at = Format::halves_at; at < after_halves; at += 2)
        set_u16(at, from.low_u16(at));
    copy_words(from, after_halves, sizeof(typename Format::Block));
  }

 private:
  NORMA_INLINE void copy_words(const FileBlocks& from, size_t first, size_t end) const {
    from.for_each_word(first, static_cast<int>(end - first) / 4, [&](size_t i, U32 word) {
      if constexpr (requires { &Format::rearranged; }) word = Format::rearranged(first + 4 * i, word);
      set_word(first, i, word);
    });
  }

  Byte* word_at(size_t offset, size_t index) const {
    const size_t first = offset < Format::halves_at ? offset : offset - half_bytes;
    return block_ + index * 4 * panel_outputs + (first * panel_outputs + v_ * vector_bytes);
  }

  Byte* half_at(size_t offset) const {
    return block_ + (word_bytes + offset - Format::halves_at) * panel_outputs + v_ * vector_bytes / 2;
  }

  Byte* block_;
  int v_;
};

/// A chunk of a panel, as it was packed.
template <class Format>
class PackedChunk {
 public:
  using Block = typename Format::Block;
  static constexpr int block_slices = Block::values / slice_size;
  static constexpr int block_groups = Block::values / Format::coding.group;
  static constexpr size_t block_bytes = sizeof(Block) * panel_outputs;

  static constexpr int period = [] {
    if constexpr (requires { Format::period; }) return Format::period;
    return 1;
  }();

  static constexpr size_t bytes(int values) { return values / Block::values * block_bytes; }

  [[gnu::flatten]] static void pack(const FileWeights& rows, int inputs, std::byte* panel) {
    const std::byte* ahead = rows.ahead;
    std::byte padded[lanes][file_block_bytes];
    for (int v = 0; v < panel_vectors; ++v) {
      const int count = NORMA_ISA::min(rows.count - v * lanes, lanes);
      const size_t stride = count == lanes ? rows.stride : file_block_bytes;
      if (count < lanes) __builtin_memset(padded, 0, sizeof padded);
      const std::byte* next = rows.first + v * lanes * rows.stride;
      for (std::byte* to = panel; to < panel + bytes(inputs); to += block_bytes, next += file_block_bytes) {
        for (int row = 0; count < lanes && row < count; ++row)
          __builtin_memcpy(padded[row], next + row * rows.stride, file_block_bytes);
        const FileBlocks from(count == lanes ? next : padded[0], stride, file_block_bytes, ahead);
        ahead += sizeof padded;
        const BlockView<Format, std::byte> block(to, v);
        if constexpr (is_transcoded) {
          Format::transcode(from, block);
        } else {
          block.copy(from);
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

  const std::byte* data_;
};

/// `bits` bits of each byte, starting at bit `first`.
NORMA_INLINE U32 byte_fields(U32 word, int first, int bits) {
  return word >> first & ((1U << bits) - 1) * 0x01010101;
}

}  // namespace norma::cpu::NORMA_ISA
