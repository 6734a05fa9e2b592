#pragma once

// F16, BF16 and Q8_0 weights as 16-bit integers, which multiply twice as fast as floats. Each chunk of a row,
// of weights or of activations, has one scale. It bounds the chunk's length, so that a sum is exact in 32
// bits. That keeps a little more of a product than rounding the activations to F16 does.

#include "backends/cpu/kernels/float_products.h"
#include "backends/cpu/kernels/formats.h"
#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/kernels/word_products.h"

namespace norma::cpu::NORMA_ISA {

constexpr float element_limit = INT16_MAX / 2;  // A weight and an activation can be added.
constexpr float activations_length = 32700;
constexpr float weights_length = 65400;

/// The unit of integers, from their largest magnitude and the sum of their squares as shares of that.
template <class T>
NORMA_INLINE T rounding_step(T largest, T squares, float length) {
  return largest * max(square_root(squares) * (1 / length), T{} + 1 / element_limit);
}

struct alignas(cache_line) RoundedRecord {
  int16_t codes[chunk_size];  // In the order of a WordRecord.
  float scale;
  uint32_t pair_term;  // Only for paired_words.cpp.

  I32 word(size_t index) const { return broadcast(codes + 2 * index); }

  void encode(const float* x, int size) {
    float padded[chunk_size];
    if (size < chunk_size) {
      __builtin_memset(padded, 0, sizeof padded);
      x = static_cast<const float*>(__builtin_memcpy(padded, x, size * sizeof(float)));
    }
    const float largest = largest_magnitude(x, chunk_size);
    const float share = inverse_of_step(largest);
    F32 squares[2] = {};
    for_each_two_vectors(x, chunk_size, [&](int, F32 a, F32 b) {
      squares[0] = fma(a * share, a * share, squares[0]);
      squares[1] = fma(b * share, b * share, squares[1]);
    });
    scale = rounding_step(largest, sum_of_lanes(squares[0] + squares[1]), activations_length);

    for_each_two_vectors(x, chunk_size, [&, inverse = inverse_of_step(scale)](int at, F32 a, F32 b) {
      store(codes + at, in_order(round_to_int(a * inverse), round_to_int(b * inverse)));
    });
  }

 private:
  static I32 in_order(I32 first, I32 second) {
    return [=]<int... i>(std::integer_sequence<int, i...>) {
      return as<I32>(__builtin_shufflevector(as<I16>(first), as<I16>(second),
                                             (2 * (i / 4 * 4 + i % 2 * 2 + i / 2 % 2))...));
    }(std::make_integer_sequence<int, 2 * lanes>{});
  }
};

/// A chunk of a panel of F16 or BF16, which is rounded as it is packed. It has only the slices that it needs.
template <class Format>
class RoundedHalves {
 public:
  static constexpr size_t bytes(int values) {
    return parts_needed(values, chunk_size) * sizeof(Chunk::scales) +
           parts_needed(values, slice_size) * slice_bytes;
  }

  [[gnu::flatten]] static void pack(const FileWeights& rows, int inputs, std::byte* panel) {
    for (int first = 0; first < inputs; first += chunk_size) {
      const int size = min(chunk_size, inputs - first);
      const int padded = parts_needed(size, slice_size) * slice_size;
      const size_t skipped = first * sizeof(Bits);
      std::byte halves[chunk_size][sizeof(Bits[panel_outputs])];
      interleave_floats<Bits>(
          {rows.first + skipped, rows.stride, rows.count, rows.ahead + skipped * panel_outputs}, size,
          [&](int i) { return halves[i]; });
      __builtin_memset(halves + size, 0, (padded - size) * sizeof halves[0]);
      for (int v = 0; v < panel_vectors; ++v) {
        round_vector([&](int i) { return Format::widen(halves[i] + v * lanes * sizeof(Bits)); }, padded, v,
                     *reinterpret_cast<Chunk*>(panel + bytes(first)));
      }
    }
  }

  explicit RoundedHalves(const std::byte* data) : chunk_(reinterpret_cast<const Chunk*>(data)) {}

  RoundedHalves as_words(int) const { return *this; }
  F32 scale(int v) const { return chunk_->scales[v]; }
  I32 words(int v, size_t slice, int index) const { return chunk_->words[slice * slice_pairs + index][v]; }

  static void read_ahead(ReadAhead ahead, size_t slice, int quad) {
    ahead.fetch<slice_bytes, slice_quads>(slice, quad);
  }

 private:
  using Bits = typename Format::Bits;
  static constexpr size_t slice_bytes = sizeof(I32[slice_pairs][panel_vectors]);

  struct Chunk {
    F32 scales[panel_vectors];
    I32 words[chunk_size / 2][panel_vectors];
  };

  static void round_vector(auto weights, int size, int v, Chunk& to) {
    I32 tops[4] = {};
    for (int i = 0; i < size; i += 4) {
      NORMA_UNROLL for (int j = 0; j < 4; ++j) tops[j] = max(tops[j], magnitude_bits(weights(i + j)));
    }
    const F32 largest = as<F32>(max(max(tops[0], tops[1]), max(tops[2], tops[3])));
    const F32 share = inverses_of_steps(largest);
    F32 squares[4] = {};
    for (int i = 0; i < size; i += 4) {
      NORMA_UNROLL for (int j = 0; j < 4; ++j) squares[j] =
          fma(weights(i + j) * share, weights(i + j) * share, squares[j]);
    }
    to.scales[v] =
        rounding_step(largest, squares[0] + squares[1] + (squares[2] + squares[3]), weights_length);
    const F32 inverse = inverses_of_steps(to.scales[v]);
    const auto rounded = [&](int i) { return round_to_int(weights(i) * inverse); };
    for (int i = 0; i < size; i += 4) {
      NORMA_UNROLL for (int j = 0; j < 2; ++j) to.words[i / 2 + j][v] =
          low_halves(rounded(i + j), rounded(i + j + 2));
    }
  }

  const Chunk* chunk_;
};

/// A chunk of a panel of Q8_0, which is rounded as it is read: a word is its code times a factor / 128.
class RoundedBytes : public PackedChunk<Q8_0> {
 public:
  using PackedChunk::PackedChunk;

  class Words : public PackedChunk<Q8_0> {
   public:
    Words(PackedChunk<Q8_0> packed, int slices) : PackedChunk(packed) {
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        F32 scales[chunk_slices];
        I32 top{};
        F32 squares{};  // No square of a half is out of range.
        NORMA_UNROLL for (int i = 0; i < chunk_slices; ++i) {
          scales[i] = i < slices ? packed.scale(v, i) * Coding::signed_byte : F32{};
          top = max(top, magnitude_bits(scales[i]));
          squares = fma(scales[i], scales[i], squares);
        }
        steps_[v] =
            max(square_root(squares * slice_size) * (1 / weights_length), as<F32>(top) * (1 / element_limit));
        const F32 inverse = inverses_of_steps(steps_[v]);
        NORMA_UNROLL for (int i = 0; i < chunk_slices; ++i) {
          const I32 factor = round_to_int(scales[i] * inverse);
          factors_[i][v] = as<I16>(low_halves(factor, factor));
        }
      }
    }

    F32 scale(int v) const { return steps_[v]; }

    I32 words(int v, size_t slice, int index) const {
      const U16 quad = as<U16>(codes(v, slice, index / 2));
      return as<I32>(high_products(as<I16>(index % 2 == 0 ? quad << 8 : quad & 0xFF00), factors_[slice][v]));
    }

   private:
    F32 steps_[panel_vectors];
    I16 factors_[chunk_slices][panel_vectors];
  };

  Words as_words(int size) const { return {*this, size / slice_size}; }
};

/// `find_sums(records, sums)` makes the integer sums.
template <int rows>
void add_rounded_tile(const auto& weights, const Tile tile, auto find_sums) {
  const RoundedRecord* x[rows];
  NORMA_UNROLL for (int row = 0; row < rows; ++row) x[row] = tile.record<RoundedRecord>(row);
  I32 sums[rows][panel_vectors];
  find_sums(x, sums);
  const F32 scales[] = {weights.scale(0), weights.scale(1)};
  for_each_sum<rows>([&](int row, int v) {
    tile.sum(row, v) = fma(to_float(sums[row][v]), scales[v] * x[row]->scale, tile.sum(row, v));
  });
}

template <int rows, class Weights>
void add_rounded_products(const Weights& weights, const Tile tile) {
  add_rounded_tile<rows>(weights, tile, [&](const auto& x, auto& sums) {
    for_each_sum<rows>([&](int row, int v) { sums[row][v] = I32{}; });
    for_each_slice<1>(parts_needed(tile.size, slice_size), [&](size_t slice) {
      NORMA_UNROLL for (int i = 0; i < slice_pairs; ++i) {
        if (i % 2 == 0) Weights::read_ahead(tile.ahead, slice, i / 2);
        const I32 words[] = {weights.words(0, slice, i), weights.words(1, slice, i)};
        NORMA_UNROLL for (int row = 0; row < rows; ++row)
            multiply_add(sums[row], words, x[row]->word(slice * slice_pairs + i));
      }
    });
  });
}

class UnpackedRounded {
 public:
  static constexpr int tile_rows = word_tile_rows;

  template <int rows>
  void unpack_and_add(auto packed, const Tile& tile) {
    const Filling<decltype(packed.as_words(0))> filling{packed.as_words(tile.size), *this};
    NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) scales_[v] = filling.scale(v);
    add_rounded_products<rows>(filling, tile);
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    add_rounded_products<rows>(*this, tile);
  }

  F32 scale(int v) const { return scales_[v]; }
  I32 word(int v, size_t index) const { return words_[index][v]; }
  I32 words(int v, size_t slice, int index) const { return word(v, slice * slice_pairs + index); }
  static void read_ahead(ReadAhead, size_t, int) {}

 private:
  /// Keeps what is read through it.
  template <class Words>
  struct Filling : Words {
    UnpackedRounded& kept;

    I32 words(int v, size_t slice, int index) const {
      return kept.words_[slice * slice_pairs + index][v] = Words::words(v, slice, index);
    }
  };

  I32 words_[chunk_size / 2][panel_vectors];
  F32 scales_[panel_vectors];
};

template <class PackedWeights, class UnpackedWeights = UnpackedRounded>
struct RoundedProducts {
  using Record = RoundedRecord;
  using Packed = PackedWeights;
  using Unpacked = UnpackedWeights;
  static constexpr int direct_rows = most_direct_rows;

  template <int rows>
  static void add_directly(Packed packed, const Tile& tile) {
    add_rounded_products<rows>(packed.as_words(tile.size), tile);
  }
};

}  // namespace norma::cpu::NORMA_ISA
