#pragma once

// Formats for the weight types that are slow to read as the file has them. At load, each block goes by way of
// a quant::IndexedBlock into bit fields that a few shifts and one look-up unpack. Every value is kept
// exactly.

#include "backends/cpu/kernels/formats.h"
#include "quant/indexed.h"

namespace norma::cpu::NORMA_ISA {

/// `Format`, packed from a file's `From`.
template <class Format, class From>
struct Transcoded : Format {
  using FileBlock = From;

  static typename Format::Block transcode(const From& from) { return Format::block_of(quant::indexed(from)); }
};

NORMA_INLINE uint32_t quad_of(const uint8_t* bytes, int quad) { return load<uint32_t>(bytes + 4 * quad); }

// The ways to keep a slice's codes in a few words. `get` reads them through `word(i)`.

struct FourBitCodes {
  static constexpr int words = 4;

  static uint32_t word(const uint8_t* codes, int i) {
    return quad_of(codes, 2 * i) | quad_of(codes, 2 * i + 1) << 4;
  }
  static U32 get(auto word, int quad) { return byte_fields(word(quad / 2), quad % 2 * 4, 4); }
};

/// Nibbles, of which the fourth word lies in the spare top bits of the other three.
struct ThreeBitCodes {
  static constexpr int words = 3;
  static constexpr uint32_t lowest_bits = 0x11111111;

  static uint32_t word(const uint8_t* codes, int i) {
    return FourBitCodes::word(codes, i) | (FourBitCodes::word(codes, 3) >> i & lowest_bits) << 3;
  }

  static U32 get(auto word, int quad) {
    const auto spare = [&](int i) { return word(i) >> (3 - i) & lowest_bits << i; };
    return byte_fields(quad < 6 ? word(quad / 2) : spare(0) | spare(1) | spare(2), quad % 2 * 4, 3);
  }
};

/// The low two bits alone.
struct TwoBitCodes {
  static constexpr int words = 2;

  static uint32_t word(const uint8_t* codes, int i) {
    uint32_t packed = 0;
    for (int j = 0; j < 4; ++j) packed |= (quad_of(codes, 4 * i + j) & 0x03030303) << 2 * j;
    return packed;
  }

  static U32 get(auto word, int quad) { return byte_fields(word(quad / 4), quad % 4 * 2, 2); }
};

// The ways to keep a block's 16 factors.

struct ByteFactors {
  static constexpr int words = 4;

  static uint32_t word(const int8_t* factors, int i) { return load<uint32_t>(factors + 4 * i); }
  static U32 get(auto word, int i) { return word(i); }
};

/// A nibble for each, without its lowest bit.
struct OddFactors {
  static constexpr int words = 2;

  static uint32_t word(const int8_t* factors, int i) {
    const auto halved = [=](int j) { return ByteFactors::word(factors, j) >> 1 & 0x0F0F0F0F; };
    return halved(2 * i) | halved(2 * i + 1) << 4;
  }

  static U32 get(auto word, int i) { return byte_fields(word(i / 2), i % 2 * 4, 4) << 1 | 0x01010101; }
};

template <class Codes, class Factors>
struct FieldBlock {
  static constexpr int values = chunk_size;
  uint8_t codes[chunk_slices][Codes::words][4];
  uint8_t factors[Factors::words][4];
  Half scale;
};

template <const quant::Levels& levels, class Codes, class Factors = OddFactors,
          Coding a_coding = Q6_K::coding, class Block = FieldBlock<Codes, Factors>>
struct LookedUp : OneScale<Block> {
  static constexpr Coding coding = a_coding;

  static Block block_of(const quant::IndexedBlock& from) {
    Block block;
    block.scale = from.scale;
    for (int i = 0; i < Factors::words; ++i) store(block.factors[i], Factors::word(from.factors, i));
    for (int slice = 0; slice < chunk_slices; ++slice) {
      NORMA_UNROLL for (int i = 0; i < Codes::words; ++i)
          store(block.codes[slice][i], Codes::word(from.codes + slice * slice_size, i));
    }
    return block;
  }

  static F32 scale(auto block) { return OneScale<Block>::scale(block) * levels.unit; }

  static U32 factors(auto block, int i) {
    return Factors::get([&](int word) { return block.word(offsetof(Block, factors), word); }, i);
  }

  static U32 codes_of(U32 indices) { return codes_of_levels<coding, levels.values>(indices); }

  static U32 indices(auto block, size_t slice, int quad) {
    return Codes::get(
        [&](int word) { return block.word(offsetof(Block, codes), slice * Codes::words + word); }, quad);
  }

  static U32 codes(auto block, size_t slice, int quad) { return codes_of(indices(block, slice, quad)); }
};

struct Q3_K : LookedUp<quant::q3_levels, ThreeBitCodes, ByteFactors> {};
struct IQ3_S : LookedUp<quant::iq3_s_levels, FourBitCodes> {};
struct IQ3_XXS : LookedUp<quant::iq3_xxs_levels, FourBitCodes> {};
struct IQ2 : LookedUp<quant::iq2_levels, ThreeBitCodes, OddFactors,
                      Coding{.reach = 43, .zero = 43, .group = 16, .nested = true}> {};

/// Bit i of `shifts` is bit 2 of codes 8i to 8i + 7.
struct ShiftedBlock {
  static constexpr int values = chunk_size;
  uint8_t codes[chunk_slices][TwoBitCodes::words][4];
  uint8_t factors[OddFactors::words][4];
  uint8_t shifts[4];
  Half scale;
};

struct IQ1 : LookedUp<quant::iq1_levels, TwoBitCodes, OddFactors, Q6_K::coding, ShiftedBlock> {
  static Block block_of(const quant::IndexedBlock& from) {
    Block block = LookedUp::block_of(from);
    uint32_t shifts = 0;
    for (int i = 0; i < 32; ++i) shifts |= uint32_t{from.codes[8 * i]} >> 2 << i;
    store(block.shifts, shifts);
    return block;
  }

  static U32 codes(auto block, size_t slice, int quad) {
    const U32 shifts = block.word(offsetof(Block, shifts)) >> static_cast<int>(4 * slice);
    const U32 shifted = as<U32>(as<I32>(shifts << (31 - quad / 2)) >> 31);
    return codes_of(indices(block, slice, quad) | (shifted & 0x04040404));
  }
};

}  // namespace norma::cpu::NORMA_ISA
