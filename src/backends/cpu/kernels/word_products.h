#pragma once

// Weights that fill a signed byte, times 16-bit activations, for processors whose byte product saturates. The
// integer sums are exact. They become floats once for each slice, and are added in the order of the inputs.

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/rounding.h"

namespace norma::cpu::NORMA_ISA {

/// Pairs of a slice are values 0 and 2 of each quad, and then values 1 and 3.
constexpr int slice_pairs = slice_size / 2;

struct alignas(32) WordRecord {
  static constexpr int limit = 127 * 258;  // Whatever 8 bits hold exactly, this does too.

  int16_t codes[chunk_size];
  float scale;

  void encode(const float* x, int size) {
    int32_t rounded[chunk_size];
    scale = round_to_range(x, size, limit, rounded);
    for (int at = 0; at < size; at += 8) {
      using Eight = int16_t __attribute__((vector_size(16)));
      const auto first = load<Eight>(rounded + at);
      const auto second = load<Eight>(rounded + at + 4);
      store(codes + at, __builtin_shufflevector(first, second, 0, 4, 2, 6, 8, 12, 10, 14));
    }
  }
};

template <class Format>
struct PackedWords : PackedChunk<Format> {
  I32 pairs(int v, size_t slice, int pair) const {
    const I16 codes = as<I16>(this->codes(v, slice, pair / 2));
    return as<I32>((pair % 2 == 0 ? codes << 8 : codes) >> 8);
  }
};

/// `Weights` is a PackedWords or an UnpackedWords.
template <int rows, class Weights>
void add_word_products(const Weights& weights, const Tile tile) {
  const WordRecord* x[rows];
  NORMA_UNROLL for (int row = 0; row < rows; ++row) x[row] = tile.record<WordRecord>(row);
  F32 totals[rows][panel_vectors];
  for_each_sum<rows>([&](int row, int v) { totals[row][v] = F32{}; });

  for_each_slice<1>(tile.size / slice_size, [&](size_t slice) {
    I32 sums[rows][panel_vectors];
    NORMA_UNROLL for (int pair = 0; pair < slice_pairs; ++pair) {
      if (pair % 2 == 0) Weights::read_ahead(tile.ahead, slice, pair / 2);
      const I32 words[] = {weights.pairs(0, slice, pair), weights.pairs(1, slice, pair)};
      NORMA_UNROLL for (int row = 0; row < rows; ++row) {
        add_pairs(sums[row], words, broadcast(x[row]->codes + slice * slice_size + 2 * pair), pair == 0);
      }
    }
    const F32 scales[] = {weights.scale(0, slice), weights.scale(1, slice)};
    for_each_sum<rows>(
        [&](int row, int v) { totals[row][v] = fma(to_float(sums[row][v]), scales[v], totals[row][v]); });
  });
  for_each_sum<rows>([&](int row, int v) {
    tile.sum(row, v) = fma(totals[row][v], splat(x[row]->scale), tile.sum(row, v));
  });
}

class UnpackedWords {
 public:
  static constexpr int tile_rows = word_tile_rows;

  template <int rows, class Format>
  void unpack_and_add(PackedChunk<Format> packed, const Tile& tile) {
    add_word_products<rows>(Filling<PackedWords<Format>>{{packed}, *this}, tile);
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    add_word_products<rows>(*this, tile);
  }

  I32 pairs(int v, size_t slice, int pair) const { return pairs_[slice][pair][v]; }
  F32 scale(int v, size_t slice) const { return scales_[slice][v]; }
  static void read_ahead(ReadAhead, size_t, int) {}

 private:
  /// Keeps what is read through it.
  template <class Packed>
  struct Filling : Packed {
    UnpackedWords& kept;

    I32 pairs(int v, size_t slice, int pair) const {
      return kept.pairs_[slice][pair][v] = Packed::pairs(v, slice, pair);
    }
    F32 scale(int v, size_t slice) const { return kept.scales_[slice][v] = Packed::scale(v, slice); }
  };

  I32 pairs_[chunk_slices][slice_pairs][panel_vectors];
  F32 scales_[chunk_slices][panel_vectors];
};

template <class Format>
struct WordProducts {
  static_assert(Format::coding.group == slice_size && !Format::coding.nested && !Format::coding.mins);
  using Record = WordRecord;
  using Packed = PackedChunk<Format>;
  using Unpacked = UnpackedWords;
  static constexpr int direct_rows = min(6, most_direct_rows);

  template <int rows>
  static void add_directly(Packed packed, const Tile& tile) {
    add_word_products<rows>(PackedWords<Format>{packed}, tile);
  }
};

}  // namespace norma::cpu::NORMA_ISA
