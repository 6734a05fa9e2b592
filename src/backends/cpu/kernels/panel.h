#pragma once

// A panel is two vectors wide, and each lane belongs to one output. A product broadcasts a word of a row of
// activations to all lanes, so it needs no sums across lanes, and no output depends on its neighbours.

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/simd.h"

namespace norma::cpu::NORMA_ISA {

constexpr int panel_vectors = 2;
constexpr int panel_outputs = panel_vectors * lanes;

constexpr int strip_size = strip_panels * panel_outputs;

/// Weights that will soon be needed, in each of the memory's streams.
struct ReadAhead {
  const std::byte* first;
  size_t stride;

  /// Asks for the `index`th `bytes` of them, when called for each of `parts` in turn. One stream reaches the
  /// memory's limit only if the requests are spread evenly among the multiplications.
  template <size_t bytes, int parts>
  void fetch(size_t index, int part) const {
    constexpr size_t each = bytes / memory_streams;
    constexpr int lines = parts_needed(each, cache_line);
    if constexpr (memory_streams == 1) {
      NORMA_UNROLL for (int i = part * lines / parts; i < (part + 1) * lines / parts; ++i)
          prefetch(first + index * each + i * cache_line);
    } else if constexpr (bytes <= cache_line) {
      if (part == 0) prefetch(first + index % memory_streams * stride + index * each);
    } else if (part == 0) {
      NORMA_UNROLL for (int i = 0; i < lines * memory_streams; ++i)
          prefetch(first + i % memory_streams * stride + index * each + i / memory_streams * (each / lines));
    }
  }
};

/// Calls `body(row, vector)` for each register of a tile's sums.
template <int rows>
void for_each_sum(auto body) {
  NORMA_UNROLL for (int row = 0; row < rows; ++row) {
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) body(row, v);
  }
}

inline void multiply_add(F32 (&sums)[panel_vectors], const F32 (&weights)[panel_vectors], I32 word) {
  NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) sums[v] = fma(weights[v], as<F32>(word), sums[v]);
}

inline void multiply_add(I32 (&sums)[panel_vectors], const I32 (&weights)[panel_vectors], I32 word) {
  dot_pairs_twice(sums, weights, {word, word});
}

/// The first term sets the sums, which saves adding it to zero.
inline void add_pairs(I32 (&sums)[panel_vectors], const I32 (&weights)[panel_vectors], I32 word,
                      bool is_first) {
  if (!is_first) return multiply_add(sums, weights, word);
  NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) sums[v] = dot_pairs(I32{}, weights[v], word);
}

/// sums[row][v] += panel(i, v) * word i of x(row), for each i in order. Words are floats or pairs of int16.
template <int rows, class Vector>
void add_products(Vector (&sums)[rows][panel_vectors], int first, int end, auto panel, auto x) {
  const float* words[rows];
  NORMA_UNROLL for (int row = 0; row < rows; ++row) words[row] = x(row);
  _Pragma("GCC unroll 2") for (ptrdiff_t i = first; i < end; ++i) {
    const Vector weights[] = {panel(i, 0), panel(i, 1)};
    NORMA_UNROLL for (int row = 0; row < rows; ++row) {
      multiply_add(sums[row], weights, broadcast(words[row] + i));
    }
  }
}

/// A few rows of activations in one chunk, and their sums for one panel.
struct Tile {
  const std::byte* records;
  const int* rows;
  int size;  // Of the chunk.
  float* sums;
  ReadAhead ahead;

  template <class Record>
  const Record* record(int row) const {
    return reinterpret_cast<const Record*>(records) + rows[row];
  }

  Tile below(int count) const { return {records, rows + count, size, sums + count * strip_size}; }
  Tile beside(int panels) const { return {records, rows, size, sums + panels * panel_outputs}; }

  F32& sum(int row, int v) const { return reinterpret_cast<F32*>(sums + row * strip_size)[v]; }
};

}  // namespace norma::cpu::NORMA_ISA
