#pragma once

// Any processor. This header also says what every instruction set's header provides.

#include "backends/cpu/simd/vectors.h"

namespace norma::cpu::NORMA_ISA {

/// How many rows of activations a tile has, beside two vectors of weights.
constexpr int byte_tile_rows = 2;
constexpr int word_tile_rows = 4;

/// So many rows are multiplied as the weights come from memory, which overlaps the two. Here the arithmetic
/// is too slow for that to matter.
constexpr int most_direct_rows = 1;

/// In how many streams a core reads memory fastest: 1, or one for each panel of a strip. Four are a third
/// faster on Zen 3, and one is a fifth faster on Zen 5.
constexpr int memory_streams = 4;

constexpr SignedBytes signed_bytes = SignedBytes::Widened;

/// Whether 16-bit integers multiply faster than floats.
constexpr bool has_fast_words = false;

/// What dot_quads() sums in. With int16_t, a lane holds two sums, which wrap around.
using QuadSum = int16_t;

/// a * b + c, rounded once where the processor can.
NORMA_INLINE F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
NORMA_INLINE F64 fma(F64 a, F64 b, F64 c) { return a * b + c; }

NORMA_INLINE F32 square_root(F32 x) {
  for (int i = 0; i < lanes; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}

/// a * b / 2^15, rounded to nearest with ties upwards.
NORMA_INLINE I16 high_products(I16 a, I16 b) {
  for (int i = 0; i < 2 * lanes; ++i) a[i] = static_cast<int16_t>((a[i] * b[i] + 0x4000) >> 15);
  return a;
}

/// Stores 16 aligned bytes without bringing them into the cache. end_streaming() orders them before later
/// stores.
NORMA_INLINE void stream(float* to, const float* from) { store(to, load<F32>(from)); }
NORMA_INLINE void end_streaming() {}

/// Four bytes in every lane.
NORMA_INLINE I32 broadcast(const void* word) { return I32{} + load<int32_t>(word); }

/// To nearest, ties to even, for magnitudes below 2^22.
NORMA_INLINE I32 round_to_int(F32 x) { return as<I32>(x + 0x1.8p23f) - as<int32_t>(0x1.8p23f); }

/// A 16-bit number in each lane.
NORMA_INLINE U32 load_u16(const void* from) {
  using Narrow = uint16_t __attribute__((vector_size(vector_bytes / 2)));
  return __builtin_convertvector(load<Narrow>(from), U32);
}

/// Sixteen bytes for each four lanes, from places that are `stride` apart.
NORMA_INLINE U32 load_lines(const std::byte* from, size_t) { return load<U32>(from); }

/// A signed byte in each 16 bits.
NORMA_INLINE I16 load_i8(const void* from) {
  using Narrow = int8_t __attribute__((vector_size(vector_bytes / 2)));
  return __builtin_convertvector(load<Narrow>(from), I16);
}

NORMA_INLINE F32 load_halves(const void* from) {
  const U32 half = load_u16(from);
  const U32 magnitude = (half & 0x7FFF) << 13;
  const U32 finite = as<U32>(as<F32>(magnitude) * 0x1p112f);
  return as<F32>((half & 0x8000) << 16 | (magnitude >= 0x0F800000 ? magnitude | 0x7F800000 : finite));
}

/// table[i] for each byte i, which is below 16.
NORMA_INLINE U32 look_up(const int8_t (&table)[16], U32 indices) {
  U8 bytes = as<U8>(indices);
  for (int i = 0; i < vector_bytes; ++i) bytes[i] = table[bytes[i]];
  return as<U32>(bytes);
}

/// Adds to each lane the products of its two 16-bit numbers in `a` and in `b`. Sums wrap around.
NORMA_INLINE I32 dot_pairs(I32 sums, I32 a, I32 b) {
  const I32 low = (a << 16 >> 16) * (b << 16 >> 16);
  return as<I32>(as<U32>(sums) + as<U32>(low) + as<U32>((a >> 16) * (b >> 16)));
}

/// Adds to each lane's QuadSums the products of its four unsigned codes and four signed activations.
NORMA_INLINE I32 dot_quads(I32 sums, U32 codes, I32 x) {
  const U16 low = (as<U16>(codes) & 0xFF) * as<U16>(as<I16>(x) << 8 >> 8);
  return as<I32>(as<U16>(sums) + low + (as<U16>(codes) >> 8) * as<U16>(as<I16>(x) >> 8));
}

/// A byte of each lane, as add_scaled() wants its factors. An unsigned one is below 128.
template <bool is_signed>
NORMA_INLINE I32 byte_as_factors(U32 word, int byte) {
  const I32 value = signed_byte_of(word, byte);
  return (value & 0xFFFF) | value << 16;
}

/// totals + each lane's QuadSums * its factor.
NORMA_INLINE I32 add_scaled(I32 totals, I32 sums, I32 factors) { return dot_pairs(totals, sums, factors); }

/// The total of each lane's QuadSums.
NORMA_INLINE I32 widen(I32 sums) { return (sums << 16 >> 16) + (sums >> 16); }

/// Stops the compiler from reordering a chain of sums, which would run it out of registers.
NORMA_INLINE I32 pinned(I32 sums) { return sums; }

}  // namespace norma::cpu::NORMA_ISA
