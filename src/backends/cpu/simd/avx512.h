#pragma once

// AVX-512 with VNNI. portable.h explains each name.

#include <immintrin.h>

#include "backends/cpu/simd/wide_sums.h"

namespace norma::cpu::NORMA_ISA {

constexpr int byte_tile_rows = 6;
constexpr int word_tile_rows = 8;
constexpr int most_direct_rows = 8;
constexpr int memory_streams = 1;
constexpr SignedBytes signed_bytes = SignedBytes::Offset;
constexpr bool has_fast_words = true;

/// g++ 12 warns falsely about the unmasked forms of some intrinsics. This mask compiles to the same code.
constexpr __mmask16 all_lanes = 0xFFFF;

NORMA_INLINE __m512i raw(auto vector) { return as<__m512i>(vector); }

NORMA_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
NORMA_INLINE F64 fma(F64 a, F64 b, F64 c) { return _mm512_fmadd_pd(a, b, c); }
NORMA_INLINE F32 square_root(F32 x) { return _mm512_maskz_sqrt_ps(all_lanes, x); }
NORMA_INLINE I16 high_products(I16 a, I16 b) { return as<I16>(_mm512_mulhrs_epi16(raw(a), raw(b))); }
NORMA_INLINE void stream(float* to, const float* from) { _mm_stream_ps(to, load<__m128>(from)); }
NORMA_INLINE void end_streaming() { _mm_sfence(); }
NORMA_INLINE I32 broadcast(const void* word) { return I32{} + load<int32_t>(word); }
NORMA_INLINE I32 round_to_int(F32 x) { return as<I32>(_mm512_maskz_cvtps_epi32(all_lanes, x)); }
NORMA_INLINE F32 load_halves(const void* from) {
  return _mm512_maskz_cvtph_ps(all_lanes, load<__m256i>(from));
}

NORMA_INLINE I16 load_i8(const void* from) { return as<I16>(_mm512_cvtepi8_epi16(load<__m256i>(from))); }

NORMA_INLINE U32 load_u16(const void* from) {
  return as<U32>(_mm512_maskz_cvtepu16_epi32(all_lanes, load<__m256i>(from)));
}

NORMA_INLINE U32 load_lines(const std::byte* from, size_t stride) {
  __m512i lines = _mm512_maskz_broadcast_i32x4(all_lanes, load<__m128i>(from));
  lines = _mm512_inserti32x4(lines, load<__m128i>(from + stride), 1);
  lines = _mm512_inserti32x4(lines, load<__m128i>(from + 2 * stride), 2);
  return as<U32>(_mm512_inserti32x4(lines, load<__m128i>(from + 3 * stride), 3));
}

NORMA_INLINE U32 look_up(const int8_t (&table)[16], U32 indices) {
  return as<U32>(
      _mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(all_lanes, load<__m128i>(table)), raw(indices)));
}

#define NORMA_HAS_REGISTER_TABLES
constexpr int register_table_size = 1024;

template <int size>
NORMA_INLINE U16 look_up_words(const uint16_t* table, U16 indices) {
  if constexpr (size == 64) {
    return as<U16>(_mm512_permutex2var_epi16(load<__m512i>(table), raw(indices), load<__m512i>(table + 32)));
  } else {
    const U16 low = look_up_words<size / 2>(table, indices);
    const U16 high = look_up_words<size / 2>(table + size / 2, indices);
    return (indices & uint16_t{size / 2}) != 0 ? high : low;
  }
}

NORMA_INLINE I32 dot_pairs(I32 sums, I32 a, I32 b) {
  return as<I32>(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
}

NORMA_INLINE I32 dot_quads(I32 sums, U32 codes, I32 x) {
  return as<I32>(_mm512_dpbusd_epi32(raw(sums), raw(codes), raw(x)));
}

NORMA_INLINE I32 pinned(I32 sums) { return sums; }

}  // namespace norma::cpu::NORMA_ISA
