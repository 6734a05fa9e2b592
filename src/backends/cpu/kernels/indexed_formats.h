#pragma once

// Formats for the weight types that are slow to read as the file has them. Packing turns each block into bit
// fields that a few shifts and one look-up unpack. Every value is kept exactly.

#include "backends/cpu/kernels/codebook_blocks.h"
#include "backends/cpu/kernels/formats.h"
#include "quant/indexed.h"

namespace norma::cpu::NORMA_ISA {

/// `Format`, packed from a file's `From`.
template <class Format, class From>
struct Transcoded : Format {
  using FileBlock = From;

  static void transcode(const FileBlocks& from, auto to) {
    IndexedBlocks indexed;
    read_indexed<From>(from, indexed);
    Format::keep(indexed, to);
  }
};

// The ways to keep a slice's four IndexedBlocks::eights in a few words. `get` reads them through `word(i)`.

struct FourBitCodes {
  static constexpr int words = 4;

  static U32 word(const U32* eights, int i) { return eights[i]; }
  static U32 get(auto word, int quad) { return byte_fields(word(quad / 2), quad % 2 * 4, 4); }
};

/// The fourth lies in the spare top bits of the other three.
struct ThreeBitCodes {
  static constexpr int words = 3;
  static constexpr uint32_t lowest_bits = 0x11111111;

  static U32 word(const U32* eights, int i) { return eights[i] | (eights[3] << (3 - i) & lowest_bits << 3); }

  static U32 get(auto word, int quad) {
    const auto spare = [&](int i) { return word(i) >> (3 - i) & lowest_bits << i; };
    return byte_fields(quad < 6 ? word(quad / 2) : spare(0) | spare(1) | spare(2), quad % 2 * 4, 3);
  }
};

/// The low two bits alone.
struct TwoBitCodes {
  static constexpr int words = 2;

  static U32 word(const U32* eights, int i) {
    return (eights[2 * i] & 0x33333333) | (eights[2 * i + 1] & 0x33333333) << 2;
  }

  static U32 get(auto word, int quad) { return byte_fields(word(quad / 4), quad % 2 * 4 + (quad & 2), 2); }
};

constexpr Coding in_sixteens{.reach = 32, .zero = 32, .group = 16, .nested = true};

/// A group's factor is twice its nibble of `fields`, and 1.
template <class Codes>
struct FieldBlock {
  static constexpr int values = chunk_size;
  uint8_t codes[chunk_slices][Codes::words][4];
  uint8_t fields[8];
  Half scale;
};

template <const quant::Levels& levels, class Codes, Coding a_coding = in_sixteens,
          class Block = FieldBlock<Codes>>
struct LookedUp : OneScale<Block> {
  static constexpr Coding coding = a_coding;

  static void keep(const IndexedBlocks& from, auto to) {
    to.set_u16(offsetof(Block, scale), from.scale);
    for (int i = 0; i < 2; ++i)
      to.set_word(offsetof(Block, fields), i, from.fields[2 * i] | from.fields[2 * i + 1] << 4);
    for (size_t slice = 0; slice < chunk_slices; ++slice) keep_codes(from.eights + 4 * slice, slice, to);
  }

  static void keep_codes(const U32* eights, size_t slice, auto to) {
    NORMA_UNROLL for (int i = 0; i < Codes::words; ++i)
        to.set_word(offsetof(Block, codes), slice * Codes::words + i, Codes::word(eights, i));
  }

  static F32 scale(auto block) { return OneScale<Block>::scale(block) * levels.unit; }

  static U32 factors(auto block, int i) {
    return byte_fields(block.word(offsetof(Block, fields), i / 2), i % 2 * 4, 4) << 1 | 0x01010101;
  }

  static U32 codes_of(U32 indices) { return codes_of_levels<coding, levels.values>(indices); }

  static U32 indices(auto block, size_t slice, int quad) {
    return Codes::get(
        [&](int word) { return block.word(offsetof(Block, codes), slice * Codes::words + word); }, quad);
  }

  static U32 codes(auto block, size_t slice, int quad) { return codes_of(indices(block, slice, quad)); }
};

struct IQ3_S : LookedUp<quant::iq3_s_levels, FourBitCodes> {};
struct IQ3_XXS : LookedUp<quant::iq3_xxs_levels, FourBitCodes> {};
struct IQ2 : LookedUp<quant::iq2_levels, ThreeBitCodes,
                      Coding{.reach = 43, .zero = 43, .group = 16, .nested = true}> {};

struct ThreeBitBlock {
  static constexpr int values = chunk_size;
  uint8_t codes[chunk_slices][ThreeBitCodes::words][4];
  int8_t factors[16];
  Half scale;
};

struct Q3_K : LookedUp<quant::q3_levels, ThreeBitCodes, in_sixteens, ThreeBitBlock> {
  using FileBlock = quant::Q3_K;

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
      U32 eights[4];
      NORMA_UNROLL for (int i = 0; i < 4; ++i) eights[i] = codes(2 * i) | codes(2 * i + 1) << 4;
      keep_codes(eights, slice, to);
    }
  }

  static U32 factors(auto block, int i) { return block.word(offsetof(Block, factors), i); }
};

/// Bit i of `shifts` is bit 2 of codes 8i to 8i + 7.
struct ShiftedBlock {
  static constexpr int values = chunk_size;
  uint8_t codes[chunk_slices][TwoBitCodes::words][4];
  uint8_t fields[8];
  uint8_t shifts[4];
  Half scale;
};

struct IQ1 : LookedUp<quant::iq1_levels, TwoBitCodes, in_sixteens, ShiftedBlock> {
  static void keep(const IndexedBlocks& from, auto to) {
    LookedUp::keep(from, to);
    U32 shifts{};
    NORMA_UNROLL for (const U32 eight : from.eights) shifts = shifts >> 1 | (eight << 1 & 0x80000000);
    to.set_word(offsetof(Block, shifts), 0, shifts);
  }

  static U32 codes(auto block, size_t slice, int quad) {
    const U32 shifts = block.word(offsetof(Block, shifts)) >> static_cast<int>(4 * slice);
    return codes_of(indices(block, slice, quad) | (shifted_down(shifts, quad / 2) & 0x04040404));
  }
};

}  // namespace norma::cpu::NORMA_ISA
