#pragma once

// Float weights times float activations: each output is one chain of multiply-adds in the order of the
// inputs.

#include "backends/cpu/kernels/file_blocks.h"

namespace norma::cpu::NORMA_ISA {

struct F32Format {
  using Bits = uint32_t;
  static F32 widen(const std::byte* from) { return load<F32>(from); }
};

struct F16Format {
  using Bits = uint16_t;
  static F32 widen(const std::byte* from) { return load_halves(from); }
};

struct BF16Format {
  using Bits = uint16_t;
  static F32 widen(const std::byte* from) { return as<F32>(load_u16(from) << 16); }
};

/// Writes input i of each of a panel's rows at `place(i)`.
template <class Bits>
void interleave_floats(const FileWeights& rows, int inputs, auto place) {
  constexpr int per_word = 4 / sizeof(Bits);
  constexpr int side = lanes * per_word;
  const auto from = [first = rows.first, stride = rows.stride](size_t row, size_t i) {
    return first + row * stride + i * sizeof(Bits);
  };

  const std::byte* ahead = rows.ahead;
  const int in_squares = rows.count == panel_outputs ? inputs / side * side : 0;
  for (int row = 0; row < panel_outputs; row += lanes) {
    for (int first = 0; first < in_squares; first += side) {
      U32 square[lanes];
      NORMA_UNROLL for (int i = 0; i < lanes; ++i) square[i] = load<U32>(from(row + i, first));
      transpose(square);
      std::byte* to = place(first) + row * sizeof(Bits);
      NORMA_UNROLL for (int word = 0; word < lanes; ++word) {
        if (word * vector_bytes % cache_line == 0) prefetch_far(ahead + word * vector_bytes);
        NORMA_UNROLL for (int i = 0; i < per_word; ++i) store_low<Bits>(
            to + (word * per_word + i) * sizeof(Bits[panel_outputs]), square[word] >> i * (32 / per_word));
      }
      ahead += sizeof square;
    }
  }
  for (int i = in_squares; i < inputs; ++i) {
    for (int row = 0; row < panel_outputs; ++row)
      store(place(i) + row * sizeof(Bits), row < rows.count ? load<Bits>(from(row, i)) : Bits{});
  }
}

struct FloatRecord {
  float values[chunk_size + 16];  // The padding keeps a tile's rows in different sets of the cache.

  void encode(const float* x, int size) { __builtin_memcpy(values, x, size * sizeof(float)); }
};

template <int rows>
void add_float_products(const Tile tile, auto panel) {
  F32 sums[rows][panel_vectors];
  for_each_sum<rows>([&](int row, int v) { sums[row][v] = tile.sum(row, v); });
  add_products(sums, 0, tile.size, panel, [&](int row) { return tile.record<FloatRecord>(row)->values; });
  for_each_sum<rows>([&](int row, int v) { tile.sum(row, v) = sums[row][v]; });
}

class UnpackedFloats {
 public:
  static constexpr int tile_rows = word_tile_rows;

  template <int rows>
  void unpack_and_add(auto packed, const Tile& tile) {
    add_float_products<rows>(
        tile, [&](size_t i, int v) { return weights_[i][v] = packed.stream(i, v, tile.ahead); });
  }

  template <int rows>
  void add_to(const Tile& tile) const {
    add_float_products<rows>(tile, [this](ptrdiff_t i, int v) { return weights_[i][v]; });
  }

 private:
  F32 weights_[chunk_size][panel_vectors];
};

template <class Format>
struct FloatProducts {
  using Bits = typename Format::Bits;
  using Record = FloatRecord;
  using Unpacked = UnpackedFloats;
  static constexpr int direct_rows = min(6, most_direct_rows);

  struct Packed {
    const std::byte* data;

    static constexpr size_t bytes(ptrdiff_t values) { return values * panel_outputs * sizeof(Bits); }

    [[gnu::flatten]] static void pack(const FileWeights& rows, int inputs, std::byte* panel) {
      interleave_floats<Bits>(rows, inputs, [=](int i) { return panel + bytes(i); });
    }

    /// Reads ahead as it goes.
    F32 stream(size_t i, int v, ReadAhead ahead) const {
      ahead.fetch<bytes(1), panel_vectors>(i, v);
      return Format::widen(data + bytes(i) + v * lanes * sizeof(Bits));
    }
  };

  template <int rows>
  static void add_directly(Packed packed, const Tile& tile) {
    add_float_products<rows>(tile, [&](size_t i, int v) { return packed.stream(i, v, tile.ahead); });
  }
};

}  // namespace norma::cpu::NORMA_ISA
