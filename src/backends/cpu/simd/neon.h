#pragma once

// NEON with the dot product of Armv8.2. portable.h explains each name.

#include <arm_neon.h>

#include "backends/cpu/simd/wide_sums.h"

namespace norma::cpu::NORMA_ISA {

constexpr int byte_tile_rows = 6;
constexpr int word_tile_rows = 8;
constexpr int most_direct_rows = 5;
constexpr int memory_streams = 4;
constexpr SignedBytes signed_bytes = SignedBytes::Native;
constexpr bool has_fast_words = false;

NORMA_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
NORMA_INLINE F64 fma(F64 a, F64 b, F64 c) { return vfmaq_f64(c, a, b); }
NORMA_INLINE F32 square_root(F32 x) { return vsqrtq_f32(x); }
NORMA_INLINE I16 high_products(I16 a, I16 b) { return vqrdmulhq_s16(a, b); }
NORMA_INLINE void stream(float* to, const float* from) { store(to, load<F32>(from)); }
NORMA_INLINE void end_streaming() {}
NORMA_INLINE I32 broadcast(const void* word) { return vdupq_n_s32(load<int32_t>(word)); }
NORMA_INLINE I32 round_to_int(F32 x) { return vcvtnq_s32_f32(x); }
NORMA_INLINE I16 load_i8(const void* from) { return as<I16>(vmovl_s8(load<int8x8_t>(from))); }
NORMA_INLINE U32 load_u16(const void* from) { return vmovl_u16(load<uint16x4_t>(from)); }
NORMA_INLINE U32 load_lines(const std::byte* from, size_t) { return load<U32>(from); }
NORMA_INLINE F32 load_halves(const void* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }

NORMA_INLINE U32 look_up(const int8_t (&table)[16], U32 indices) {
  return as<U32>(vqtbl1q_s8(vld1q_s8(table), as<uint8x16_t>(indices)));
}

NORMA_INLINE I32 dot_pairs(I32 sums, I32 a, I32 b) {
  const auto x = as<int16x8_t>(a);
  const auto y = as<int16x8_t>(b);
  const int32x4_t pairs = vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
  return as<I32>(as<U32>(sums) + as<U32>(pairs));
}

/// Unsigned codes are below 128, so they too can be read as signed.
NORMA_INLINE I32 dot_quads(I32 sums, U32 codes, I32 x) {
  return vdotq_s32(sums, as<int8x16_t>(codes), as<int8x16_t>(x));
}

NORMA_INLINE I32 pinned(I32 sums) { return sums; }

}  // namespace norma::cpu::NORMA_ISA
