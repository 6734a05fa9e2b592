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

template <class Record>
[[gnu::flatten]] void find_rest_of_row(const float* x, int size, const std::byte* record, size_t chunk_stride,
                                       float* rest) {
  for (int at = 0; at < size; at += chunk_size, record += chunk_stride)
    reinterpret_cast<const Record*>(record)->find_rest(x + at, min(chunk_size, size - at), rest + at);
}

template <class Record>
Encoding encoding_of() {
  Encoding encoding{sizeof(Record), encode_row<Record>, nullptr};
  if constexpr (requires { &Record::find_rest; }) encoding.find_rest = find_rest_of_row<Record>;
  return encoding;
}

/// A later chunk of each panel. The first tile alone reads ahead too briefly to keep memory busy, so each of
/// the others asks for a share of this, unless they are so few that it would stall them.
struct Upcoming {
  const std::byte* first;
  size_t stride;
  size_t bytes;
};

/// One chunk of each of `count` panels, from `first`, which are multiplied together.
template <class Packed>
struct StripChunk {
  static constexpr size_t chunk_bytes = Packed::bytes(chunk_size);

  const Product& product;
  int first;
  int count;
  int input;

  const std::byte* weights(int panel) const {
    return product.panels + panel * product.panel_stride + Packed::bytes(input);
  }

  /// Where the panel's weights are, so many chunks later. They may be those of the next strip.
  const std::byte* later(int panel, int chunks) const {
    const int past_end = input + chunks * chunk_size - product.inputs;
    if (memory_streams > 1 || past_end < 0) return weights(panel) + chunks * chunk_bytes;
    return product.panels + (panel + count) * product.panel_stride + past_end / chunk_size * chunk_bytes;
  }

  /// With several streams, each panel of a whole strip reads ahead in a share of every bank's next chunk.
  ReadAhead ahead(int panel, int size) const {
    constexpr size_t distance = 14 << 10;
    if (memory_streams == 1) return {count == 1 ? weights(panel) + distance : later(panel, 1)};
    if (count < strip_panels) return {later(panel, 1), Packed::bytes(size) / memory_streams};
    return {later(0, 1) + panel * Packed::bytes(size) / strip_panels, product.panel_stride};
  }

  Tile tile(int panel) const {
    const int size = min(chunk_size, product.inputs - input);
    return {product.records + input / chunk_size * product.chunk_stride, product.rows, size,
            product.sums + panel * panel_outputs, ahead(panel, size)};
  }
};

/// With fewer, memory is the limit.
constexpr int rows_worth_sharing = 32;

/// Where memory is the limit, one stream is read in order: a whole panel before the next.
template <class Packed>
void for_each_chunk(const Product& product, bool memory_is_limit, auto body) {
  const int count = memory_streams == 1 && memory_is_limit ? 1 : product.panel_count;
  for (int first = 0; first < product.panel_count; first += count) {
    for (int input = 0; input < product.inputs; input += chunk_size)
      body(StripChunk<Packed>{product, first, count, input});
  }
}

/// Few rows: memory is the limit, so weights go from it straight to the multipliers.
template <class Products, int rows>
[[gnu::flatten]] void stream_panels(const Product& product) {
  using Packed = typename Products::Packed;
  for_each_chunk<Packed>(product, true, [](StripChunk<Packed> chunk) {
    for (int panel = chunk.first; panel < chunk.first + chunk.count; ++panel)
      Products::template add_directly<rows>(Packed(chunk.weights(panel)), chunk.tile(panel));
  });
}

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
  constexpr int first_rows = lanes == 16 ? Products::direct_rows : min(4, Products::direct_rows);
  constexpr size_t cache_budget = 22 << 10;
  constexpr int most = max<int>(1, min<int>(strip_panels, cache_budget / sizeof(Unpacked)));
  const bool is_few = product.row_count < rows_worth_sharing;
  const int together = is_few ? 1 : most;

  Unpacked unpacked[most];
  for_each_chunk<Packed>(product, is_few, [&](StripChunk<Packed> chunk) {
    for (int first = chunk.first, end = first + chunk.count; first < end; first += together) {
      const int count = min(together, end - first);
      for (int i = 0; i < count; ++i) {
        unpacked[i].template unpack_and_add<first_rows>(Packed(chunk.weights(first + i)),
                                                        chunk.tile(first + i));
      }
      sweep_rows(unpacked, count, chunk.tile(first).below(first_rows), product.row_count - first_rows,
                 {chunk.later(first, chunk.count == 1 ? 4 : 2), product.panel_stride, chunk.chunk_bytes});
    }
  });
}

template <class Products>
[[gnu::noinline]] void multiply_strip(const Product& product) {
  if (product.row_count > Products::direct_rows) return sweep_panels<Products>(product);
  with_constant<Products::direct_rows>(product.row_count,
                                       [&]<int rows> { stream_panels<Products, rows>(product); });
}

template <class Products>
MatMulKernels kernels_of() {
  return {encoding_of<typename Products::Record>(),
          [](int inputs) { return Products::Packed::bytes(inputs); }, Products::Packed::pack,
          multiply_strip<Products>};
}

}  // namespace norma::cpu::NORMA_ISA
