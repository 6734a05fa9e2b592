#pragma once

// Weights that fill a signed byte, times 16-bit activations, for processors whose byte product saturates.
//
// Many rows share the work by Winograd's identity, which halves the multiplications:
//   w0 x0 + w1 x1 = (w0 + x1) (w1 + x0) - w0 w1 - x0 x1.
// The last two terms are known beforehand. Sums may wrap around on the way, and still end exact, so a few
// rows multiplied plainly get the same bits.

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/rounding.h"

namespace norma::cpu::NORMA_ISA {

/// Values 0 and 2 of a quad, and values 1 and 3, as pairs of int16.
struct QuadWords {
  I32 even;
  I32 odd;

  static QuadWords of(U32 codes) { return {as<I32>(as<I16>(codes) << 8 >> 8), as<I32>(as<I16>(codes) >> 8)}; }
};

NORMA_INLINE I32 add_words(I32 a, I32 b) { return as<I32>(as<U16>(a) + as<U16>(b)); }
NORMA_INLINE I32 add_wrapping(I32 a, I32 b) { return as<I32>(as<U32>(a) + as<U32>(b)); }

struct alignas(32) WordRecord {
  static constexpr int limit = INT16_MAX - Coding::signed_byte;

  int16_t codes[chunk_size];      // Each quad in the order 0, 2, 1, 3.
  uint32_t starts[chunk_slices];  // -sum of x0 x1.
  float scale;

  void encode(const float* x, int size) {
    uint32_t rounded[chunk_size];
    scale = round_to_range(x, size, limit, reinterpret_cast<int32_t*>(rounded));
    for (int slice = 0; slice < size / slice_size; ++slice) {
      U32 twice{};
      for (int at = slice * slice_size; at < (slice + 1) * slice_size; at += lanes) {
        twice += load<U32>(rounded + at) * swap_lanes<1>(load<U32>(rounded + at));
      }
      starts[slice] = -sum_of_lanes((lane_numbers() & 1) == 0 ? twice : U32{});
    }
    for (int at = 0; at < size; at += 4) {
      for (int i = 0; i < 4; ++i) codes[at + i] = static_cast<int16_t>(rounded[at + (i & 1) * 2 + i / 2]);
    }
  }

  QuadWords quad(size_t slice, int quad) const {
    const int16_t* words = codes + slice * slice_size + 4 * quad;
    return {broadcast(words), broadcast(words + 2)};
  }
};

/// Scales and adds the integer sums that `sum_slice(slice, x, sums)` gives.
template <int rows>
NORMA_INLINE void add_word_slices(const auto& weights, const Tile tile, auto sum_slice) {
  const WordRecord* x[rows];
  NORMA_UNROLL for (int row = 0; row < rows; ++row) x[row] = tile.record<WordRecord>(row);
  F32 totals[rows][panel_vectors];
  for_each_sum<rows>([&](int row, int v) { totals[row][v] = F32{}; });
  for (size_t slice = 0; slice < static_cast<size_t>(tile.size) / slice_size; ++slice) {
    I32 sums[rows][panel_vectors];
    sum_slice(slice, x, sums);
    const F32 scales[] = {weights.scale(0, slice), weights.scale(1, slice)};
    for_each_sum<rows>(
        [&](int row, int v) { totals[row][v] = fma(to_float(sums[row][v]), scales[v], totals[row][v]); });
  }
  for_each_sum<rows>([&](int row, int v) {
    tile.sum(row, v) = fma(totals[row][v], splat(x[row]->scale), tile.sum(row, v));
  });
}

class UnpackedWords {
 public:
  static constexpr int tile_rows = 4;

  template <class Format>
  void unpack(PackedChunk<Format> packed, int size) {
    for (int slice = 0; slice < size / slice_size; ++slice) {
      I32 products[panel_vectors] = {};
      for_each_sum<slice_quads>([&](int quad, int v) {
        const QuadWords words = codes_[slice][quad][v] = QuadWords::of(packed.codes(v, slice, quad));
        products[v] = dot_pairs(products[v], words.even, words.odd);
      });
      for (int v = 0; v < panel_vectors; ++v) {
        starts_[slice][v] = -products[v];
        scales_[slice][v] = packed.scale(v, slice);
      }
    }
  }

  template <int rows>
  [[gnu::flatten, gnu::noinline]] void add_to(const Tile& tile) const {
    add_word_slices<rows>(*this, tile, [&](size_t slice, const auto& x, auto& sums) {
      for_each_sum<rows>([&](int row, int v) {
        sums[row][v] = add_wrapping(starts_[slice][v], broadcast(x[row]->starts + slice));
      });
      NORMA_UNROLL for (int quad = 0; quad < slice_quads; ++quad) {
        const QuadWords w[] = {codes_[slice][quad][0], codes_[slice][quad][1]};
        NORMA_UNROLL for (int row = 0; row < rows; ++row) {
          const QuadWords words = x[row]->quad(slice, quad);
          NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
            sums[row][v] =
                multiply_add(sums[row][v], add_words(w[v].even, words.odd), add_words(w[v].odd, words.even));
          }
        }
      }
    });
  }

  F32 scale(int v, size_t slice) const { return scales_[slice][v]; }

 private:
  QuadWords codes_[chunk_slices][slice_quads][panel_vectors];
  I32 starts_[chunk_slices][panel_vectors];  // -sum of w0 w1.
  F32 scales_[chunk_slices][panel_vectors];
};

template <class Format>
struct WordProducts {
  static_assert(Format::coding.group == slice_size && !Format::coding.nested && !Format::coding.mins);
  using Record = WordRecord;
  using Packed = PackedChunk<Format>;
  using Unpacked = UnpackedWords;
  static constexpr int direct_rows = 4;

  template <int rows>
  NORMA_INLINE static void add_directly(Packed packed, const Tile& tile) {
    add_word_slices<rows>(packed, tile, [&](size_t slice, const auto& x, auto& sums) {
      packed.read_ahead(slice);
      for_each_sum<rows>([&](int row, int v) { sums[row][v] = I32{}; });
      NORMA_UNROLL for (int quad = 0; quad < slice_quads; ++quad) {
        const QuadWords w[] = {QuadWords::of(packed.codes(0, slice, quad)),
                               QuadWords::of(packed.codes(1, slice, quad))};
        NORMA_UNROLL for (int row = 0; row < rows; ++row) {
          const QuadWords words = x[row]->quad(slice, quad);
          NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
            sums[row][v] =
                multiply_add(multiply_add(sums[row][v], w[v].even, words.even), w[v].odd, words.odd);
          }
        }
      }
    });
  }
};

}  // namespace norma::cpu::NORMA_ISA
