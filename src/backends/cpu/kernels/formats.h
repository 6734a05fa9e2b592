#pragma once

// Unpackers for the weight types whose codes are plain bit fields. quant/blocks.h has their layouts, and
// blocks.h says what a format provides. Each function reads like code for one row, and runs on a vector of
// them.

#include "backends/cpu/kernels/blocks.h"
#include "quant/blocks.h"

namespace norma::cpu::NORMA_ISA {

/// A block whose only 16-bit field is the scale of all its values.
template <class B>
struct OneScale {
  using Block = B;
  static constexpr size_t halves_at = offsetof(Block, scale);
  static constexpr int halves = 1;

  static F32 scale(auto block, int = 0) { return block.half(offsetof(Block, scale)); }
};

/// Codes that lie as in Q4_0, in a block's `nibbles`.
template <class Block>
NORMA_INLINE U32 split_nibbles(auto block, size_t slice, int quad) {
  return byte_fields(block.word(offsetof(Block, nibbles), 4 * slice + quad % 4), quad / 4 * 4, 4);
}

/// Codes that lie as in Q2_K, in a block's `crumbs`.
template <class Block>
NORMA_INLINE U32 crumbs_by_slice(auto block, size_t slice, int quad) {
  return byte_fields(block.word(offsetof(Block, crumbs), slice / 4 * 8 + quad), slice % 4 * 2, 2);
}

/// levels[i] + zero, for each byte i.
template <Coding coding, const int8_t (&levels)[16]>
NORMA_INLINE U32 codes_of_levels(U32 indices) {
  struct Table {
    int8_t codes[16];
    int reach;
  };
  static constexpr Table table = [] {
    Table made{};
    for (int i = 0; i < 16; ++i) {
      made.codes[i] = static_cast<int8_t>(levels[i] + coding.zero);
      made.reach = max(made.reach, max<int>(levels[i], -levels[i]));
    }
    return made;
  }();
  static_assert(table.reach <= coding.reach);
  return look_up(table.codes, indices);
}

struct Q8_0 : OneScale<quant::Q8_0> {
  static constexpr Coding coding{.reach = Coding::signed_byte};

  static U32 codes(auto block, int, int quad) { return block.word(offsetof(Block, codes), quad); }
};

struct Q4_0 : OneScale<quant::Q4_0> {
  static constexpr Coding coding{.reach = 8, .zero = 8};

  static U32 codes(auto block, int, int quad) { return split_nibbles<Block>(block, 0, quad); }
};

/// Swaps the bits of `mask` with those that lie `distance` above them.
NORMA_INLINE U32 swap_bits(U32 word, uint32_t mask, int distance) {
  const U32 differences = (word ^ word >> distance) & mask;
  return word ^ differences ^ differences << distance;
}

/// Moves bit 4 q + i to bit bit_of(q) of byte i, so that one shift finds a quad's bits.
NORMA_INLINE U32 bits_by_quad(U32 bits) { return swap_bits(swap_bits(bits, 0x00AA00AA, 7), 0x0000CCCC, 14); }
constexpr int bit_of(int quad) { return quad % 2 * 4 + quad / 2; }

/// Bit `bit` of each byte, as bit 4.
NORMA_INLINE U32 fifth_bits(U32 word, int bit) { return byte_fields(word, bit, 1) << 4; }

/// What Q5_0 and Q5_1 share.
template <class Base>
struct WithFifthBits : Base {
  using Block = typename Base::Block;

  static U32 rearranged(size_t offset, U32 word) {
    return offset == offsetof(Block, high) ? bits_by_quad(word) : word;
  }

  static U32 codes(auto block, int, int quad) {
    return split_nibbles<Block>(block, 0, quad) | fifth_bits(block.word(offsetof(Block, high)), bit_of(quad));
  }
};

struct Q5_0 : WithFifthBits<OneScale<quant::Q5_0>> {
  static constexpr Coding coding{.reach = 16, .zero = 16};
};

/// What Q4_1 and Q5_1 share. Centring the codes lets a whole group be summed in 16 bits.
template <class B>
struct ScaleAndMin : OneScale<B> {
  static constexpr int halves = 2;
  static constexpr Coding coding{.reach = 16, .zero = 16, .mins = true};

  static F32 min(auto block, int) {
    return fma(OneScale<B>::scale(block), splat(coding.zero), block.half(offsetof(B, min)));
  }
};

struct Q4_1 : ScaleAndMin<quant::Q4_1> {
  static U32 codes(auto block, int, int quad) { return split_nibbles<Block>(block, 0, quad); }
};

struct Q5_1 : WithFifthBits<ScaleAndMin<quant::Q5_1>> {};

struct Q2_K : OneScale<quant::Q2_K> {
  static constexpr int halves = 2;
  static constexpr Coding coding{.reach = 3, .group = 16, .nested = true, .mins = true};

  static F32 min_scale(auto block) { return block.half(offsetof(Block, min_scale)); }
  static U32 factors(auto block, int i) { return byte_fields(block.word(offsetof(Block, groups), i), 0, 4); }
  static U32 mins(auto block, int i) { return byte_fields(block.word(offsetof(Block, groups), i), 4, 4); }
  static U32 codes(auto block, size_t slice, int quad) { return crumbs_by_slice<Block>(block, slice, quad); }
};

/// The last two quads of a slice lie in the top bits of the nibbles that hold the other six.
struct ThreeBitBlock {
  static constexpr int values = chunk_size;
  uint8_t codes[chunk_slices][3][4];
  int8_t factors[16];
  Half scale;
};

struct Q3_K : OneScale<ThreeBitBlock> {
  using FileBlock = quant::Q3_K;
  static constexpr Coding coding{.reach = 4, .zero = 4, .group = 16, .nested = true};
  static constexpr uint32_t lowest_bits = 0x11111111;

  static void transcode(const FileBlocks& from, auto to) {
    U32 high[slice_quads];
    U32 crumbs[2 * slice_quads];
    U32 groups[3];
    from.read(offsetof(FileBlock, high), high);
    from.read(offsetof(FileBlock, crumbs), crumbs);
    from.read(offsetof(FileBlock, groups), groups);
    to.set_u16(offsetof(Block, scale), from.low_u16(offsetof(FileBlock, scale)));
    NORMA_UNROLL for (int i = 0; i < 4; ++i) {
      const U32 fields = byte_fields(groups[i % 2], i / 2 * 4, 4) | byte_fields(groups[2], 2 * i, 2) << 4;
      to.set_word(offsetof(Block, factors), i, as<U32>(as<U8>(fields) - 32));
    }
    NORMA_UNROLL for (int slice = 0; slice < chunk_slices; ++slice) {
      const auto codes = [&](int quad) {
        return byte_fields(crumbs[slice / 4 * slice_quads + quad], slice % 4 * 2, 2) |
               byte_fields(high[quad], slice, 1) << 2;
      };
      const auto eight = [&](int i) { return codes(2 * i) | codes(2 * i + 1) << 4; };
      NORMA_UNROLL for (int i = 0; i < 3; ++i) to.set_word(
          offsetof(Block, codes), 3 * slice + i, eight(i) | (eight(3) << (3 - i) & lowest_bits << 3));
    }
  }

  static U32 factors(auto block, int i) { return block.word(offsetof(Block, factors), i); }

  static U32 codes(auto block, size_t slice, int quad) {
    const auto word = [&](int i) { return block.word(offsetof(Block, codes), 3 * slice + i); };
    const auto spare = [&](int i) { return word(i) >> (3 - i) & lowest_bits << i; };
    return byte_fields(quad < 6 ? word(quad / 2) : spare(0) | spare(1) | spare(2), quad % 2 * 4, 3);
  }
};

/// What Q4_K and Q5_K share.
template <class B>
struct SixBitGroups : OneScale<B> {
  using Block = B;
  static constexpr int halves = 2;
  static constexpr int period = 2;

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

/// A group's three words of codes hold its first three quads in the low six bits of each byte. Their top bits
/// are chosen so that mixed() of them is the fourth.
struct SixBitBlock {
  static constexpr int values = chunk_size;
  uint8_t codes[3][16][4];
  int8_t groups[16];
  Half scale;
};

struct Q6_K : OneScale<SixBitBlock> {
  using FileBlock = quant::Q6_K;
  static constexpr Coding coding{.reach = 32, .zero = 32, .group = 16, .nested = true, .sliced = true};

  static U32 mixed(U32 a, U32 b, U32 c) { return a >> 2 ^ b >> 4 ^ c >> 6; }

  static void transcode(const FileBlocks& from, auto to) {
    // Each four words of `high` serve four groups, 32 codes apart.
    NORMA_UNROLL for (int part = 0; part < 4; ++part) {
      U32 high[4];
      U32 low[2][4];
      from.read(offsetof(FileBlock, high) + 16 * part, high);
      NORMA_UNROLL for (int i = 0; i < 2; ++i)
          from.read(offsetof(FileBlock, nibbles) + part / 2 * 64 + part % 2 * 16 + 32 * i, low[i]);
      NORMA_UNROLL for (int j = 0; j < 4; ++j) {
        U32 quads[4];
        NORMA_UNROLL for (int i = 0; i < 4; ++i) quads[i] =
            byte_fields(low[j % 2][i], j / 2 * 4, 4) | byte_fields(high[i], 2 * j, 2) << 4;
        const U32 missing = quads[3] ^ mixed(quads[0], quads[1], quads[2]);
        NORMA_UNROLL for (int i = 0; i < 3; ++i)
            to.set_word(offsetof(Block, codes), 16 * i + part / 2 * 8 + 2 * j + part % 2,
                        quads[i] | (missing << 2 * (i + 1) & 0xC0C0C0C0));
      }
    }
    from.for_each_word(offsetof(FileBlock, groups), 4,
                       [&](int i, U32 word) { to.set_word(offsetof(Block, groups), i, word); });
    to.set_u16(offsetof(Block, scale), from.low_u16(offsetof(FileBlock, scale)));
  }

  static U32 factors(auto block, int i) { return block.word(offsetof(Block, groups), i); }

  static U32 codes(auto block, size_t slice, int quad) {
    const auto word = [&](int i) {
      return block.word(offsetof(Block, codes), 16 * i + 2 * slice + quad / 4);
    };
    return byte_fields(quad % 4 < 3 ? word(quad % 4) : mixed(word(0), word(1), word(2)), 0, 6);
  }
};

struct IQ4_NL : OneScale<quant::IQ4_NL> {
  static constexpr Coding coding = Q8_0::coding;

  static U32 codes(auto block, int, int quad) {
    return codes_of_levels<coding, quant::iq4_levels>(split_nibbles<Block>(block, 0, quad));
  }
};

/// Four nibbles from the low half of a word, as bytes.
NORMA_INLINE U32 nibbles_as_bytes(U32 word) {
  const U32 pairs = (word & 0xFF) | (word & 0xFF00) << 8;
  return (pairs | pairs << 4) & 0x0F0F0F0F;
}

/// It is nested only for products of bytes. For those of words, a float holds scale * factor exactly.
struct IQ4_XS : OneScale<quant::IQ4_XS> {
  static constexpr int halves = 2;
  static constexpr Coding coding{.reach = Coding::signed_byte,
                                 .nested = signed_bytes != SignedBytes::Widened};

  static U32 factors(auto block, int i) {
    U32 high = block.u16(offsetof(Block, groups_high)) >> 8 * i & 0xFF;
    high |= high << 12;
    const U32 low = nibbles_as_bytes(block.word(offsetof(Block, groups)) >> 16 * i);
    return as<U32>(as<U8>(low | ((high | high << 6) & 0x03030303) << 4) - 32);
  }

  static F32 scale(auto block) { return OneScale::scale(block); }

  static F32 scale(auto block, int group) {
    const U32 low = block.word(offsetof(Block, groups)) >> 4 * group & 15;
    const U32 high = block.u16(offsetof(Block, groups_high)) << 4 >> 2 * group & 0x30;
    return scale(block) * to_float(as<I32>(low | high) - 32);
  }

  static U32 codes(auto block, size_t slice, int quad) {
    return codes_of_levels<coding, quant::iq4_levels>(split_nibbles<Block>(block, slice, quad));
  }
};

/// Q4_0's block, with the upper half of a float as its scale.
struct MXFP4 : OneScale<quant::Q4_0> {
  using FileBlock = quant::MXFP4;
  static constexpr Coding coding = Q5_0::coding;

  static void transcode(const FileBlocks& from, auto to) {
    const U32 exponent = from.low_u16(offsetof(FileBlock, exponent)) & 0xFF;
    to.set_u16(offsetof(Block, scale), exponent < 2 ? (exponent + 1) << 5 : (exponent - 1) << 7);
    from.for_each_word(offsetof(FileBlock, nibbles), 4,
                       [&](int i, U32 word) { to.set_word(offsetof(Block, nibbles), i, word); });
  }

  static F32 scale(auto block, int) { return as<F32>(block.u16(offsetof(Block, scale)) << 16); }
  static U32 codes(auto block, int, int quad) {
    return codes_of_levels<coding, quant::fp4_levels>(split_nibbles<Block>(block, 0, quad));
  }
};

struct NVFP4 {
  using Block = quant::NVFP4;
  static constexpr size_t halves_at = 0;
  static constexpr int halves = 0;
  static constexpr Coding coding{.reach = 12, .zero = 12, .group = 16};

  static U32 rearranged(size_t offset, U32 word) {
    return offset == offsetof(Block, scales) ? as<U32>(as<U8>(word) == 0x7F ? U8{} : as<U8>(word)) : word;
  }

  /// The second form is that of subnormal scales, and only for them is it the smaller.
  static F32 scale(auto block, int group) {
    const F32 normal =
        as<F32>(((block.word(offsetof(Block, scales)) >> 8 * group & 0x7F) << 20) + (119 << 23));
    return min(normal, fma(normal, splat(2), splat(-0x1p-7f)));
  }

  static U32 codes(auto block, size_t slice, int quad) {
    const U32 word = block.word(offsetof(Block, nibbles), 4 * slice + quad / 4 * 2 + quad % 2);
    return codes_of_levels<coding, quant::fp4_levels>(byte_fields(word, quad % 4 / 2 * 4, 4));
  }
};

struct Q2_0 : OneScale<quant::Q2_0> {
  static constexpr Coding coding{.reach = 2, .zero = 1};

  /// Transposes the 4 x 4 codes of each word.
  static U32 rearranged(size_t, U32 word) {
    return swap_bits(swap_bits(word, 0x00CC00CC, 6), 0x0000F0F0, 12);
  }

  static U32 codes(auto block, size_t slice, int quad) {
    return byte_fields(block.word(offsetof(Block, crumbs), 2 * slice + quad / 4), quad % 4 * 2, 2);
  }
};

struct Q1_0 : OneScale<quant::Q1_0> {
  static constexpr Coding coding = Q2_0::coding;

  static U32 rearranged(size_t, U32 word) { return bits_by_quad(word); }

  /// 0 or 2.
  static U32 codes(auto block, size_t slice, int quad) {
    const U32 word = block.word(offsetof(Block, bits), slice);
    return (quad == 0 ? word << 1 : word >> (bit_of(quad) - 1)) & 0x02020202;
  }
};

struct TQ2_0 : OneScale<quant::TQ2_0> {
  static constexpr Coding coding = Q2_0::coding;

  static U32 codes(auto block, size_t slice, int quad) { return crumbs_by_slice<Block>(block, slice, quad); }
};

struct TQ1_0 : OneScale<quant::TQ1_0> {
  static constexpr Coding coding = Q2_0::coding;
  static constexpr int period = chunk_slices;

  /// Digit `index` of each byte, which is a fraction in base 3. Multiplying it by 9 carries two digits out.
  static U32 digits(U32 word, int index) {
    static constexpr int8_t of_pair[2][16] = {{0, 0, 0, 1, 1, 1, 2, 2, 2}, {0, 1, 2, 0, 1, 2, 0, 1, 2}};
    U16 even = as<U16>(word);
    U16 odd = even >> 8;
    NORMA_UNROLL for (int pair = 0; pair <= index / 2; ++pair) {
      even = (even & 0xFF) * 9;
      odd = (odd & 0xFF) * 9;
    }
    return look_up(of_pair[index % 2], as<U32>(even >> 8 | (odd & 0xFF00)));
  }

  static U32 codes(auto block, size_t slice, int quad) {
    if (slice < 5) return digits(block.word(offsetof(Block, first), quad), static_cast<int>(slice));
    const int index = 2 * static_cast<int>(slice - 5) + quad / 4;
    if (index < 5) return digits(block.word(offsetof(Block, second), quad % 4), index);
    return digits(block.word(offsetof(Block, last)), quad % 4);
  }
};

/// For FloatProducts.
struct F8Format {
  using Bits = uint8_t;

  /// By way of a half of 1/256 the value. Only a NaN's other bits carry into the top bit of the exponent.
  static F32 widen(const std::byte* from) {
    using Bytes = int8_t __attribute__((vector_size(lanes)));
    using Words = int16_t __attribute__((vector_size(2 * lanes)));
    Words halves = __builtin_convertvector(load<Bytes>(from), Words) * 128 & ~0x4000;
    halves |= (halves + 128) & 0x4000;
    return load_halves(&halves) * 256;
  }
};

}  // namespace norma::cpu::NORMA_ISA
