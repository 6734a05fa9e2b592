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

/// One chunk of each of a product's panels.
template <class Packed>
struct StripChunk {
  static constexpr size_t quarter = Packed::bytes(chunk_size) / strip_panels;

  const Product& product;
  int input;

  const std::byte* weights(int panel) const {
    return product.panels + panel * product.bank_stride + Packed::bytes(input);
  }

  /// Each panel of a whole strip reads ahead in a quarter of every bank's next chunk. Others read in their
  /// own.
  Tile tile(int panel) const {
    const int size = min(chunk_size, product.inputs - input);
    const ReadAhead ahead =
        product.panel_count == strip_panels
            ? ReadAhead{weights(0) + 4 * quarter + panel * Packed::bytes(size) / strip_panels,
                        product.bank_stride}
            : ReadAhead{weights(panel) + 4 * quarter, Packed::bytes(size) / strip_panels};
    return {product.records + input / chunk_size * product.chunk_stride, product.rows, size,
            product.sums + panel * panel_rows, ahead};
  }
};

/// Few rows: memory is the limit, so weights go from it straight to the multipliers.
template <class Products, int rows>
[[gnu::flatten]] void stream_panels(const Product& product) {
  using Packed = typename Products::Packed;
  for (StripChunk<Packed> chunk{product, 0}; chunk.input < product.inputs; chunk.input += chunk_size) {
    for (int panel = 0; panel < product.panel_count; ++panel) {
      Products::template add_directly<rows>(Packed(chunk.weights(panel)), chunk.tile(panel));
    }
  }
}

/// A later chunk of each panel. The first tile alone reads ahead too briefly to keep memory busy, so each of
/// the others asks for a share of this, unless they are so few that it would stall them.
struct Upcoming {
  const std::byte* first;
  size_t stride;
  size_t bytes;
};

template <class Unpacked>
[[gnu::flatten, gnu::noinline]] void sweep_rows(const Unpacked* panels, int count, const Tile& start,
                                                int row_count, Upcoming upcoming) {
  const int tiles = parts_needed(row_count, Unpacked::tile_rows);
  const size_t share = tiles > 2 ? parts_needed(upcoming.bytes, tiles * cache_line) * cache_line : 0;
  for_each_tile<Unpacked::tile_rows>(row_count, [&]<int rows>(int first) {
    for (int panel = 0; panel < count; ++panel) {
      for (size_t at = 0; at < share; at += cache_line)
        prefetch_far(upcoming.first + panel * upcoming.stride + at);
      panels[panel].template add_to<rows>(start.below(first).beside(panel));
    }
    upcoming.first += share;
  });
}

/// Many rows: arithmetic is the limit. The first tile leaves each chunk unpacked in the first-level cache,
/// for the others to share.
template <class Products>
[[gnu::flatten]] void sweep_panels(const Product& product) {
  using Packed = typename Products::Packed;
  using Unpacked = typename Products::Unpacked;
  constexpr int first_rows = min(4, Products::direct_rows);
  constexpr size_t chunk_bytes = Packed::bytes(chunk_size);
  constexpr size_t cache_budget = 22 << 10;
  constexpr int most = max<int>(1, min<int>(strip_panels, cache_budget / sizeof(Unpacked)));
  constexpr int rows_worth_sharing = 32;
  const int together = product.row_count < rows_worth_sharing ? 1 : most;

  Unpacked unpacked[most];
  for (StripChunk<Packed> chunk{product, 0}; chunk.input < product.inputs; chunk.input += chunk_size) {
    for (int first = 0; first < product.panel_count; first += together) {
      const int count = min(together, product.panel_count - first);
      for (int i = 0; i < count; ++i) {
        unpacked[i].template unpack_and_add<first_rows>(Packed(chunk.weights(first + i)),
                                                        chunk.tile(first + i));
      }
      sweep_rows(unpacked, count, chunk.tile(first).below(first_rows), product.row_count - first_rows,
                 {chunk.weights(first) + 2 * chunk_bytes, product.bank_stride, chunk_bytes});
    }
  }
}

inline void clear_sums(const Product& product) {
  for (int at = 0; at < product.row_count * strip_size; at += lanes) store(product.sums + at, F32{});
}

template <class Products>
void multiply_strip(const Product& product) {
  clear_sums(product);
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
