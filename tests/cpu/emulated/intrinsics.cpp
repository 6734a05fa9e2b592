#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/mulhrs.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sqrt.h>

// Last, as its macros would rename what SIMDe calls.
#include "intrinsics.h"

namespace emulated {
namespace {

/// SIMDe lacks the conversions. Intel defines each lane by lane, so the AVX2 form can do each half.
template <class Half, class Whole>
__m512i by_halves(__mmask16 mask, Whole whole, auto convert) {
  struct Halves {
    Half low;
    Half high;
  };
  const auto [low, high] = __builtin_bit_cast(Halves, whole);
  const __m256i converted[] = {convert(low), convert(high)};
  return simde_mm512_maskz_mov_epi32(mask, __builtin_bit_cast(__m512i, converted));
}

}  // namespace

__m512i permutex2var_epi16(__m512i low, __m512i indices, __m512i high) {
  return simde_mm512_permutex2var_epi16(low, indices, high);
}

__m256i dpbusd(__m256i sums, __m256i a, __m256i b) { return simde_mm256_dpbusd_epi32(sums, a, b); }
__m512i dpbusd(__m512i sums, __m512i a, __m512i b) { return simde_mm512_dpbusd_epi32(sums, a, b); }
__m256i dpwssd(__m256i sums, __m256i a, __m256i b) { return simde_mm256_dpwssd_epi32(sums, a, b); }
__m512i dpwssd(__m512i sums, __m512i a, __m512i b) { return simde_mm512_dpwssd_epi32(sums, a, b); }
__m512 fmadd(__m512 a, __m512 b, __m512 c) { return simde_mm512_fmadd_ps(a, b, c); }
__m512d fmadd(__m512d a, __m512d b, __m512d c) { return simde_mm512_fmadd_pd(a, b, c); }
__m512 sqrt_ps(__mmask16 mask, __m512 a) { return simde_mm512_mask_sqrt_ps(__m512{}, mask, a); }
__m512i mulhrs_epi16(__m512i a, __m512i b) { return simde_mm512_mulhrs_epi16(a, b); }
__m512i shuffle_epi8(__m512i table, __m512i indices) { return simde_mm512_shuffle_epi8(table, indices); }
__m512i broadcast_i32x4(__mmask16 mask, __m128i a) { return simde_mm512_maskz_broadcast_i32x4(mask, a); }

__m512i inserti32x4(__m512i a, __m128i b, int place) {
  return simde_mm512_mask_broadcast_i32x4(a, 0xF << 4 * place, b);
}

__m512i cvtepu16_epi32(__mmask16 mask, __m256i a) {
  return by_halves<__v2di>(mask, a, [](__m128i half) { return _mm256_cvtepu16_epi32(half); });
}

__m512i cvtepi8_epi16(__m256i a) {
  return by_halves<__v2di>(0xFFFF, a, [](__m128i half) { return _mm256_cvtepi8_epi16(half); });
}

__m512i cvtps_epi32(__mmask16 mask, __m512 a) {
  return by_halves<__v8sf>(mask, a, [](__m256 half) { return _mm256_cvtps_epi32(half); });
}

__m512 cvtph_ps(__mmask16 mask, __m256i a) {
  return simde_mm512_castsi512_ps(
      by_halves<__v2di>(mask, a, [](__m128i half) { return _mm256_castps_si256(_mm256_cvtph_ps(half)); }));
}

}  // namespace emulated
