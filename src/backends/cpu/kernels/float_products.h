#pragma once

// Float weights times float activations: each output is one chain of multiply-adds in the order of the
// inputs.

#include "backends/cpu/kernels/panel.h"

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
  static constexpr int direct_rows = 6;

  struct Packed {
    const std::byte* data;

    static constexpr size_t bytes(ptrdiff_t values) { return values * panel_rows * sizeof(Bits); }

    static void pack(const std::byte* rows, int count, int inputs, std::byte* panel) {
      if (count < panel_rows) __builtin_memset(panel, 0, bytes(inputs));
      for (int first = 0; first < inputs; first += chunk_size) {
        for (size_t row = 0; row < static_cast<size_t>(count); ++row) {
          for (int i = first; i < min(inputs, first + chunk_size); ++i) {
            store(panel + bytes(i) + row * sizeof(Bits),
                  load<Bits>(rows + (row * inputs + i) * sizeof(Bits)));
          }
        }
      }
    }

    /// Reads ahead as it goes.
    F32 stream(size_t i, int v, ReadAhead ahead) const {
      if (v == 0) prefetch(ahead.first + i % strip_panels * ahead.stride + bytes(i) / strip_panels);
      return Format::widen(data + bytes(i) + v * lanes * sizeof(Bits));
    }
  };

  template <int rows>
  static void add_directly(Packed packed, const Tile& tile) {
    add_float_products<rows>(tile, [&](size_t i, int v) { return packed.stream(i, v, tile.ahead); });
  }
};

}  // namespace norma::cpu::NORMA_ISA
