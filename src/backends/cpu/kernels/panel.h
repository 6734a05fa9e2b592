#pragma once

// A panel is two vectors wide, and each lane belongs to one output. A product broadcasts a word of a row of
// activations to all lanes, so it needs no sums across lanes, and no output depends on its neighbours.

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/simd.h"

namespace norma::cpu::NORMA_ISA {

constexpr int panel_vectors = 2;
constexpr int panel_rows = panel_vectors * lanes;

/// How far ahead of its reads a loop that streams from memory asks for them.
constexpr size_t stream_distance = 2048;

/// Calls `body(row, vector)` for each register of a tile's sums.
template <int rows>
NORMA_INLINE void for_each_sum(auto body) {
  NORMA_UNROLL for (int row = 0; row < rows; ++row) {
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) body(row, v);
  }
}

NORMA_INLINE F32 multiply_add(F32 sums, F32 a, I32 word) { return fma(a, as<F32>(word), sums); }
NORMA_INLINE I32 multiply_add(I32 sums, I32 a, I32 word) { return pinned(dot_pairs(sums, a, word)); }

/// sums[row][v] += panel(i, v) * word i of x(row), for each i in order. Words are floats or pairs of int16.
template <int rows, class Vector>
NORMA_INLINE void add_products(Vector (&sums)[rows][panel_vectors], int first, int end, auto panel, auto x) {
  _Pragma("GCC unroll 2") for (ptrdiff_t i = first; i < end; ++i) {
    const Vector weights[] = {panel(i, 0), panel(i, 1)};
    NORMA_UNROLL for (int row = 0; row < rows; ++row) {
      const I32 word = broadcast(x(row) + i);
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) sums[row][v] =
          multiply_add(sums[row][v], weights[v], word);
    }
  }
}

/// A few rows of activations in one chunk, and their sums for one panel.
struct Tile {
  const std::byte* records;
  const int* rows;
  int size;  // Of the chunk.
  float* sums;

  template <class Record>
  const Record* record(int row) const {
    return reinterpret_cast<const Record*>(records) + rows[row];
  }

  F32& sum(int row, int v) const { return reinterpret_cast<F32*>(sums + row * strip_size)[v]; }
};

}  // namespace norma::cpu::NORMA_ISA
