#pragma once

// For instruction sets that sum four byte products into 32 bits. portable.h explains each name.

#include "backends/cpu/simd/vectors.h"

namespace norma::cpu::NORMA_ISA {

using QuadSum = int32_t;

template <bool is_signed>
NORMA_INLINE I32 byte_as_factors(U32 word, int byte) {
  return signed_byte_of(word, byte);
}

NORMA_INLINE I32 add_scaled(I32 totals, I32 sums, I32 factors) { return totals + sums * factors; }
NORMA_INLINE I32 widen(I32 sums) { return sums; }

}  // namespace norma::cpu::NORMA_ISA
