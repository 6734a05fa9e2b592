#pragma once

// The loops over panels, chunks and rows. What they multiply is a ByteProducts, WordProducts or
// FloatProducts.

#include "backends/cpu/kernels/panel.h"

namespace norma::cpu::NORMA_ISA {

template <class Record>
[[gnu::flatten]] void encode_row(const float* x, int size, std::byte* record, size_t chunk_stride) {
  for (int at = 0; at < size; at += chunk_size, record += chunk_stride) {
    reinterpret_cast<Record*>(record)->encode(x + at, min(chunk_size, size - at));
  }
}

inline Tile tile_at(const Product& product, int panel, int input) {
  return {product.records + input / chunk_size * product.chunk_stride, product.rows,
          min(chunk_size, product.inputs - input), product.sums + panel * panel_rows};
}

/// Few rows: memory is the limit, so weights go from it straight to the multipliers.
template <class Products, int rows>
[[gnu::flatten]] void stream_panels(const Product product) {
  const std::byte* weights = product.panels;
  for (int panel = 0; panel < product.panel_count; ++panel) {
    for (int input = 0; input < product.inputs; input += chunk_size) {
      const Tile tile = tile_at(product, panel, input);
      Products::template add_directly<rows>(typename Products::Packed(weights), tile);
      weights += Products::Packed::bytes(tile.size);
    }
  }
}

/// The packed weights that come next, which are fetched a little at a time while others are multiplied.
struct Upcoming {
  const std::byte* weights;
  size_t panel_stride;
  size_t bytes;  // Of each panel.
};

template <class Unpacked>
void sweep_rows(const Unpacked* panels, int count, Tile first_tile, int row_count, Upcoming next) {
  const size_t share =
      parts_needed(next.bytes / cache_line + 1, parts_needed(row_count, Unpacked::tile_rows)) * cache_line;
  size_t fetched = 0;
  for_each_tile<Unpacked::tile_rows>(row_count, [&]<int rows>(int first) {
    Tile tile = first_tile;
    tile.rows += first;
    tile.sums += first * strip_size;
    for (int panel = 0; panel < count; ++panel, tile.sums += panel_rows) {
      if (fetched < next.bytes) prefetch(next.weights + panel * next.panel_stride + fetched, share);
      panels[panel].template add_to<rows>(tile);
    }
    fetched += share;
  });
}

/// Many rows: arithmetic is the limit, so each chunk is unpacked once, into the first-level cache.
template <class Products>
void sweep_panels(const Product& product) {
  using Packed = typename Products::Packed;
  using Unpacked = typename Products::Unpacked;
  constexpr size_t cache_budget = 22 << 10;
  constexpr int most = max<int>(1, min<int>(strip_size / panel_rows, cache_budget / sizeof(Unpacked)));
  constexpr int rows_worth_sharing = 32;
  const int together = product.row_count < rows_worth_sharing ? 1 : most;
  const size_t panel_bytes = Packed::bytes(product.inputs);

  Unpacked unpacked[most];
  for (int first = 0; first < product.panel_count; first += together) {
    const int count = min(together, product.panel_count - first);
    const std::byte* panels = product.panels + first * panel_bytes;
    for (int input = 0; input < product.inputs; input += chunk_size) {
      const Tile tile = tile_at(product, first, input);
      for (int i = 0; i < count; ++i)
        unpacked[i].unpack(Packed(panels + i * panel_bytes + Packed::bytes(input)), tile.size);
      const size_t next =
          input + chunk_size < product.inputs ? Packed::bytes(input + chunk_size) : count * panel_bytes;
      sweep_rows(unpacked, count, tile, product.row_count,
                 {panels + next, panel_bytes, Packed::bytes(chunk_size)});
    }
  }
}

template <class Products>
void multiply_strip(const Product& product) {
  for (int row = 0; row < product.row_count; ++row) {
    for (int at = 0; at < strip_size; at += lanes) store(product.sums + row * strip_size + at, F32{});
  }
  if (product.row_count > Products::direct_rows) return sweep_panels<Products>(product);
  with_constant<Products::direct_rows>(product.row_count,
                                       [&]<int rows> { stream_panels<Products, rows>(product); });
}

template <class Products>
MatMulKernels kernels_of() {
  using Record = typename Products::Record;
  return {{sizeof(Record), encode_row<Record>},
          [](int inputs) { return Products::Packed::bytes(inputs); },
          Products::Packed::pack,
          multiply_strip<Products>};
}

}  // namespace norma::cpu::NORMA_ISA
