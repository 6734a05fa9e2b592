#pragma once

// Unpackers for the weight types whose codes are plain bit fields. quant/blocks.h has their layouts, and
// blocks.h says what a format provides. Each function reads like code for one row, and runs on a vector of
// them.

#include "backends/cpu/kernels/blocks.h"
#include "quant/blocks.h"

namespace norma::cpu::NORMA_ISA {

/// A block of one group, which starts with its scale.
template <class B>
struct OneScale {
  using Block = B;
  static constexpr size_t halves_at = 0;
  static constexpr int halves = 1;

  static F32 scale(auto block, int) { return block.half(offsetof(Block, scale)); }

  static U32 nibbles(auto block, int quad) {
    return byte_fields(block.word(offsetof(Block, nibbles), quad % 4), quad / 4 * 4, 4);
  }
};

struct Q8_0 : OneScale<quant::Q8_0> {
  static constexpr Coding coding{.reach = Coding::signed_byte};

  static U32 codes(auto block, int, int quad) { return block.word(offsetof(Block, codes), quad); }
};

struct Q4_0 : OneScale<quant::Q4_0> {
  static constexpr Coding coding{.reach = 8, .zero = 8};

  static U32 codes(auto block, int, int quad) { return nibbles(block, quad); }
};

/// Moves bit 4 q + i to bit 8 i + q, so that one shift finds a quad's bits.
NORMA_INLINE uint32_t bits_by_quad(uint32_t bits) {
  uint32_t moved = 0;
  for (int quad = 0; quad < slice_quads; ++quad)
    moved |= ((bits >> 4 * quad & 15) * 0x00204081 & 0x01010101) << quad;
  return moved;
}

/// Bit `bit` of each byte, as bit 4.
NORMA_INLINE U32 fifth_bits(U32 word, int bit) { return byte_fields(word, bit, 1) << 4; }

struct Q5_0 : OneScale<quant::Q5_0> {
  using FileBlock = Block;
  static constexpr Coding coding{.reach = 16, .zero = 16};

  static Block transcode(Block block) {
    store(block.high, bits_by_quad(load<uint32_t>(block.high)));
    return block;
  }

  static U32 codes(auto block, int, int quad) {
    return nibbles(block, quad) | fifth_bits(block.word(offsetof(Block, high)), quad);
  }
};

/// What Q4_K and Q5_K share.
template <class B>
struct SixBitGroups {
  using Block = B;
  static constexpr size_t halves_at = 0;
  static constexpr int halves = 2;

  static F32 scale(auto block) { return block.half(offsetof(Block, scale)); }
  static F32 min_scale(auto block) { return block.half(offsetof(Block, min_scale)); }
  static U32 factors(auto block, int i) { return six_bits(block, 0, i); }
  static U32 mins(auto block, int i) { return six_bits(block, 1, i); }

  static U32 six_bits(auto block, int which, int i) {
    const U32 first = block.word(offsetof(Block, groups), which);
    if (i == 0) return byte_fields(first, 0, 6);
    return byte_fields(block.word(offsetof(Block, groups), 2), 4 * which, 4) | byte_fields(first, 6, 2) << 4;
  }

  static U32 nibbles(auto block, size_t slice, int quad) {
    return byte_fields(block.word(offsetof(Block, nibbles), slice / 2 * 8 + quad), slice % 2 * 4, 4);
  }
};

struct Q4_K : SixBitGroups<quant::Q4_K> {
  static constexpr Coding coding{.reach = 15, .nested = true, .mins = true};

  static U32 codes(auto block, size_t slice, int quad) { return nibbles(block, slice, quad); }
};

struct Q5_K : SixBitGroups<quant::Q5_K> {
  static constexpr Coding coding{.reach = 31, .nested = true, .mins = true};

  static U32 codes(auto block, size_t slice, int quad) {
    return nibbles(block, slice, quad) | fifth_bits(block.word(offsetof(Block, high), quad), slice);
  }
};

struct Q6_K {
  using Block = quant::Q6_K;
  static constexpr size_t halves_at = offsetof(Block, scale);
  static constexpr int halves = 1;
  static constexpr Coding coding{.reach = 32, .zero = 32, .group = 16, .nested = true};

  static F32 scale(auto block) { return block.half(offsetof(Block, scale)); }
  static U32 factors(auto block, int i) { return block.word(offsetof(Block, groups), i); }

  static U32 codes(auto block, size_t slice, int quad) {
    const U32 low = block.word(offsetof(Block, nibbles), slice / 4 * 16 + slice % 2 * 8 + quad);
    const U32 high = block.word(offsetof(Block, high), slice / 4 * 8 + quad);
    return byte_fields(low, slice % 4 / 2 * 4, 4) | byte_fields(high, slice % 4 * 2, 2) << 4;
  }
};

}  // namespace norma::cpu::NORMA_ISA
