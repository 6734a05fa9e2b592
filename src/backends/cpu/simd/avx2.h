#pragma once

// AVX2 with FMA and F16C. portable.h explains each name.

#include "backends/cpu/simd/x86_256.h"

namespace norma::cpu::NORMA_ISA {

constexpr int byte_tile_rows = 4;
constexpr int word_tile_rows = 6;
constexpr int most_direct_rows = 5;
constexpr int memory_streams = 4;
constexpr SignedBytes signed_bytes = SignedBytes::Widened;

using QuadSum = int16_t;

NORMA_INLINE I32 dot_pairs(I32 sums, I32 a, I32 b) {
  return as<I32>(_mm256_add_epi32(raw(sums), _mm256_madd_epi16(raw(a), raw(b))));
}

NORMA_INLINE I32 dot_quads(I32 sums, U32 codes, I32 x) {
  return as<I32>(_mm256_add_epi16(raw(sums), _mm256_maddubs_epi16(raw(codes), raw(x))));
}

// Zen 3 runs multiply, multiply, add, add a tenth faster than the compiler's order.
#define NORMA_HAS_PAIRED_DOTS

NORMA_INLINE void dot_pairs_twice(I32 (&sums)[2], const I32 (&a)[2], const I32 (&b)[2]) {
  I32 first;
  I32 second;
  asm("vpmaddwd %5, %4, %2; vpmaddwd %7, %6, %3; vpaddd %2, %0, %0; vpaddd %3, %1, %1"
      : "+x"(sums[0]), "+x"(sums[1]), "=&x"(first), "=x"(second)
      : "x"(a[0]), "x"(b[0]), "x"(a[1]), "x"(b[1]));
}

NORMA_INLINE void dot_quads_twice(I32 (&sums)[2], const U32 (&codes)[2], I32 x) {
  I32 first;
  asm("vpmaddubsw %3, %4, %2; vpmaddubsw %3, %5, %3; vpaddw %2, %0, %0; vpaddw %3, %1, %1"
      : "+x"(sums[0]), "+x"(sums[1]), "=&x"(first), "+x"(x)
      : "x"(codes[0]), "x"(codes[1]));
}

template <bool is_signed>
NORMA_INLINE I32 byte_as_factors(U32 word, int byte) {
  const U32 index = U32{0, 4, 8, 12, 0, 4, 8, 12} + byte;
  const U32 in_both_halves = is_signed ? index * 0x01000100 + 0x00800080 : index * 0x00010001 + 0x80008000;
  const I16 moved = as<I16>(_mm256_shuffle_epi8(raw(word), raw(in_both_halves)));
  return as<I32>(is_signed ? moved >> 8 : moved);
}

NORMA_INLINE I32 add_scaled(I32 totals, I32 sums, I32 factors) { return dot_pairs(totals, sums, factors); }
NORMA_INLINE I32 widen(I32 sums) { return as<I32>(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1))); }

}  // namespace norma::cpu::NORMA_ISA
