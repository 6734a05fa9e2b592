#pragma once

// AVX2 with AVX-VNNI. portable.h explains each name.

#include "backends/cpu/simd/wide_sums.h"
#include "backends/cpu/simd/x86_256.h"

namespace norma::cpu::NORMA_ISA {

constexpr int byte_tile_rows = 6;
constexpr int word_tile_rows = 6;
constexpr int most_direct_rows = 5;
constexpr int memory_streams = 4;
constexpr SignedBytes signed_bytes = SignedBytes::Offset;

NORMA_INLINE I32 dot_pairs(I32 sums, I32 a, I32 b) {
  return as<I32>(_mm256_dpwssd_epi32(raw(sums), raw(a), raw(b)));
}

NORMA_INLINE I32 dot_quads(I32 sums, U32 codes, I32 x) {
  return as<I32>(_mm256_dpbusd_epi32(raw(sums), raw(codes), raw(x)));
}

}  // namespace norma::cpu::NORMA_ISA
