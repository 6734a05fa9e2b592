#pragma once

// What AVX2 and AVX-VNNI share. portable.h explains each function.

#include <immintrin.h>

#include "backends/cpu/simd/vectors.h"

namespace norma::cpu::NORMA_ISA {

constexpr bool has_fast_words = true;

NORMA_INLINE __m256i raw(auto vector) { return as<__m256i>(vector); }

NORMA_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
NORMA_INLINE F64 fma(F64 a, F64 b, F64 c) { return _mm256_fmadd_pd(a, b, c); }
NORMA_INLINE F32 square_root(F32 x) { return _mm256_sqrt_ps(x); }
NORMA_INLINE I16 high_products(I16 a, I16 b) { return as<I16>(_mm256_mulhrs_epi16(raw(a), raw(b))); }
NORMA_INLINE void stream(float* to, const float* from) { _mm_stream_ps(to, load<__m128>(from)); }
NORMA_INLINE void end_streaming() { _mm_sfence(); }

/// The float form is a plain load; on Zen, the integer form also takes an arithmetic unit.
NORMA_INLINE I32 broadcast(const void* word) {
  return as<I32>(_mm256_broadcast_ss(static_cast<const float*>(word)));
}

NORMA_INLINE I32 round_to_int(F32 x) { return as<I32>(_mm256_cvtps_epi32(x)); }
NORMA_INLINE U32 load_u16(const void* from) { return as<U32>(_mm256_cvtepu16_epi32(load<__m128i>(from))); }
NORMA_INLINE I16 load_i8(const void* from) { return as<I16>(_mm256_cvtepi8_epi16(load<__m128i>(from))); }
NORMA_INLINE F32 load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }

NORMA_INLINE U32 load_lines(const std::byte* from, size_t stride) {
  return as<U32>(_mm256_set_m128i(load<__m128i>(from + stride), load<__m128i>(from)));
}

NORMA_INLINE U32 look_up(const int8_t (&table)[16], U32 indices) {
  return as<U32>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), raw(indices)));
}

NORMA_INLINE I32 pinned(I32 sums) {
  asm("" : "+x"(sums));
  return sums;
}

}  // namespace norma::cpu::NORMA_ISA
