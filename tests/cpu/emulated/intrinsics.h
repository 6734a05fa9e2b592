#pragma once

// Included before the kernels, this gives them the AVX-512 and VNNI intrinsics on a processor with only AVX2.
// An intrinsic that is missing here fails to compile with "target specific option mismatch".

#include <immintrin.h>

namespace emulated {

__m256i dpbusd(__m256i sums, __m256i a, __m256i b);
__m512i dpbusd(__m512i sums, __m512i a, __m512i b);
__m256i dpwssd(__m256i sums, __m256i a, __m256i b);
__m512i dpwssd(__m512i sums, __m512i a, __m512i b);
__m512 fmadd(__m512 a, __m512 b, __m512 c);
__m512d fmadd(__m512d a, __m512d b, __m512d c);
__m512i shuffle_epi8(__m512i table, __m512i indices);
__m512i broadcast_i32x4(__mmask16 mask, __m128i a);
__m512i inserti32x4(__m512i a, __m128i b, int place);
__m512i cvtepu16_epi32(__mmask16 mask, __m256i a);
__m512i cvtepi8_epi16(__m256i a);
__m512i cvtps_epi32(__mmask16 mask, __m512 a);
__m512 cvtph_ps(__mmask16 mask, __m256i a);
__m512 sqrt_ps(__mmask16 mask, __m512 a);
__m512i mulhrs_epi16(__m512i a, __m512i b);
__m512i permutex2var_epi16(__m512i low, __m512i indices, __m512i high);

// AMX. These abort where the processor would fault.
void tile_loadconfig(const void* shapes);
void tile_release();
void tile_zero(int tile);
void tile_loadd(int tile, const void* from, long stride);
void tile_stored(int tile, void* to, long stride);
void tile_dpbsud(int sums, int a, int b);

}  // namespace emulated

#undef _mm256_dpbusd_epi32
#undef _mm256_dpwssd_epi32
#undef _mm512_inserti32x4
#undef _tile_zero
#undef _tile_loadd
#undef _tile_stored
#undef _tile_dpbsud
#define _mm256_dpbusd_epi32 emulated::dpbusd
#define _mm256_dpwssd_epi32 emulated::dpwssd
#define _mm512_dpbusd_epi32 emulated::dpbusd
#define _mm512_dpwssd_epi32 emulated::dpwssd
#define _mm512_fmadd_pd emulated::fmadd
#define _mm512_fmadd_ps emulated::fmadd
#define _mm512_shuffle_epi8 emulated::shuffle_epi8
#define _mm512_maskz_broadcast_i32x4 emulated::broadcast_i32x4
#define _mm512_inserti32x4 emulated::inserti32x4
#define _mm512_maskz_cvtepu16_epi32 emulated::cvtepu16_epi32
#define _mm512_cvtepi8_epi16 emulated::cvtepi8_epi16
#define _mm512_maskz_cvtps_epi32 emulated::cvtps_epi32
#define _mm512_maskz_cvtph_ps emulated::cvtph_ps
#define _mm512_maskz_sqrt_ps emulated::sqrt_ps
#define _mm512_mulhrs_epi16 emulated::mulhrs_epi16
#define _mm512_permutex2var_epi16 emulated::permutex2var_epi16
#define _tile_loadconfig emulated::tile_loadconfig
#define _tile_release emulated::tile_release
#define _tile_zero emulated::tile_zero
#define _tile_loadd emulated::tile_loadd
#define _tile_stored emulated::tile_stored
#define _tile_dpbsud emulated::tile_dpbsud
