#pragma once

// Single entries of the KV cache.

#include "backends/cuda/kernels/quantized_cache.h"

namespace norma::cuda {

/// Which page a position is in, and where.
struct Slot {
  int page;
  int index;
};

NORMA_DEVICE Slot slot_of(const BatchView& batch, const Row& row, int position) {
  return {load_constant(batch.pages + row.pages + position / plan::page_size), position % plan::page_size};
}

NORMA_DEVICE float load_cached(const CachePart& part, const std::byte* head, int slot, int column) {
  const int index = Cache::index_of(slot, column);
  if (part.in_floats) return load(as<float>(head) + index);
  const float in_units = part.is_quantized() ? load_quantized(part, head, CachePart::band_of(slot, column),
                                                              column % band_columns)
                                             : from_half(load(as<uint16_t>(head) + index));
  return in_units * load(as<float>(head + part.units_offset) + Cache::unit_index(slot));
}

/// Stores one head's key or value, which a team holds. Its last quad ends in zeros, as the padding does.
/// Halves are always finite, so that a weight of 0 hides them. If the values are not, their unit is NaN.
template <class HeldQuads>
NORMA_DEVICE void store_cached(const CachePart& part, std::byte* head, int slot, const HeldQuads& x) {
  if (part.in_floats)
    return x.each([&](int at, Quad quad) { store(as<Quad>(head + 4 * Cache::index_of(slot, at)), quad); });
  const uint32_t largest = x.team.top(x.own_largest_bits());
  const bool is_finite = largest < bits_of(infinity);
  if (x.team.rank == 0)
    store(as<float>(head + part.units_offset) + Cache::unit_index(slot),
          float_of(is_finite ? unit_bits(largest) : nan_bits));
  x.each([&](int at, Quad quad) {
    store(as<Vector<uint32_t, 2>>(head + 2 * Cache::index_of(slot, at)),
          is_finite ? to_halves(quad, float_of(inverse_unit_bits(largest))) : Vector<uint32_t, 2>{});
  });
}

NORMA_DEVICE float dot_with_key(const float* query, const Cache& cache, int head, Slot slot) {
  const std::byte* keys = cache.head_of(cache.keys, slot.page, head);
  float sum = 0;
  for (int i = 0; i < cache.keys.size; ++i)
    sum = fmaf(load(query + i), load_cached(cache.keys, keys, slot.index, i), sum);
  return sum;
}

/// For BlockCache::row().
NORMA_DEVICE int place_of_block(const BatchView& batch, const Row& row, const BlockCache& blocks, int block) {
  const Slot last = slot_of(batch, row, (block + 1) * blocks.size - 1);
  return last.page * blocks.in_page + last.index / blocks.size;
}

NORMA_DEVICE float dot_with_block(const float* query, const BlockCache& blocks, int place) {
  const float* key = blocks.row(place);
  float sum = 0;
  const auto add_products = [&](auto quads) {
    for (int at = 0; at < quads.size; at += 4) {
      const Quad a = quads.read(query, at);
      const Quad b = quads.read(key, at);
      NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) sum = fmaf(a[i], b[i], sum);
    }
  };
  with_quads(blocks.width, add_products, query, key);
  return sum;
}

}  // namespace norma::cuda
