#pragma once

// Winograd's inner product (see paired_products.cpp) for 16-bit integers, none of which is past half their
// range. Of each three words, the first two are a pair, which keeps adders and multipliers equally busy. Sums
// wrap around on their way, but end exact.

#include "backends/cpu/kernels/panel.h"

namespace norma::cpu::NORMA_ISA {

/// Adds what a row's pairs give whatever the panel, spread over the lanes. It reads past the row's end.
NORMA_INLINE I32 add_row_terms(I32 terms, const void* row, int words) {
  const auto* from = static_cast<const int32_t*>(row);
  NORMA_UNROLL for (int first = 0; first < words; first += lanes) {
    const I32 word = lane_numbers() + first;
    const I32 starts_pair = (word % 3 == 0) & (word + 1 < words);
    terms = dot_pairs(terms, load<I32>(from + first) & starts_pair, load<I32>(from + first + 1));
  }
  return terms;
}

/// Takes away what a panel's pairs give whatever the row.
void subtract_panel_terms(U32 (&starts)[panel_vectors], size_t words, auto panel) {
  for (size_t i = 0; i + 1 < words; i += 3) {
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) starts[v] -=
        as<U32>(dot_pairs(I32{}, panel(i, v), panel(i + 1, v)));
  }
}

/// As add_products(), but with both of those terms added.
template <int rows>
void add_paired_products(I32 (&sums)[rows][panel_vectors], size_t words, auto panel, auto x) {
  const float* from[rows];
  NORMA_UNROLL for (int row = 0; row < rows; ++row) from[row] = reinterpret_cast<const float*>(x(row));
  const auto plus = [](I32 a, I32 b) { return as<I32>(as<U16>(a) + as<U16>(b)); };

  // A row's third word comes half a tile after its pair, when that has been added.
  const auto add = [&]<bool has_pair, bool has_third>(size_t i) {
    I32 weights[3][panel_vectors];
    NORMA_UNROLL for (int j = has_pair ? 0 : 2; j < 2 + has_third; ++j) {
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) weights[j][v] = panel(i + j, v);
    }
    NORMA_UNROLL for (int row = 0; row < rows; ++row) {
      NORMA_UNROLL for (int v = 0; v < has_pair * panel_vectors; ++v) {
        sums[row][v] = dot_pairs(sums[row][v], plus(weights[0][v], broadcast(from[row] + i + 1)),
                                 plus(weights[1][v], broadcast(from[row] + i)));
      }
      const int other = (row + rows / 2) % rows;
      if constexpr (has_third) multiply_add(sums[other], weights[2], broadcast(from[other] + (i + 2)));
    }
  };
  size_t i = 0;
  _Pragma("GCC unroll 1") for (; i + 3 <= words; i += 3) add.template operator()<true, true>(i);
  if (words - i == 2) add.template operator()<true, false>(i);
  if (words - i == 1) add.template operator()<false, true>(i - 2);
}

}  // namespace norma::cpu::NORMA_ISA
