#pragma once

// Single entries of the KV cache.

#include "backends/cuda/kernels/functions.h"

namespace norma::cuda {

/// Which page a position is in, and where.
struct Slot {
  int page;
  int index;
};

NORMA_DEVICE Slot slot_of(const BatchView& batch, const Row& row, int position) {
  return {load(batch.pages + row.pages + position / plan::page_size), position % plan::page_size};
}

NORMA_DEVICE float load_cached(const CachePart& part, const std::byte* head, int slot, int index) {
  if (part.in_floats) return load(as<float>(head) + index);
  return from_half(load(as<uint16_t>(head) + index)) *
         load(as<float>(head + part.units_offset()) + Cache::unit_index(slot));
}

/// Stores one head's key or value, whose column i goes to `index_of(i)`.
template <class IndexOf>
NORMA_DEVICE void store_cached(const CachePart& part, std::byte* head, int slot, const float* x, Team team,
                               IndexOf index_of) {
  uint32_t largest = 0;
  if (!part.in_floats) {
    team.sweep<4>(
        part.size, [&](int at) { return load_quad(x, at, part.size); },
        [&](int, Quad quad) { largest = largest_bits(largest, quad); });
    largest = team.top(largest);
    if (team.rank == 0)
      store(as<float>(head + part.units_offset()) + Cache::unit_index(slot), float_of(unit_bits(largest)));
  }
  const float inverse = float_of(inverse_unit_bits(largest));
  team.sweep<1>(
      part.size, [&](int at) { return load(x + at); },
      [&](int at, float value) {
        if (part.in_floats) return store(as<float>(head) + index_of(at), value);
        store(as<uint16_t>(head) + index_of(at), static_cast<uint16_t>(to_halves(value * inverse, 0)));
      });
}

NORMA_DEVICE float dot_with_key(const float* query, const Cache& cache, int head, Slot slot) {
  const std::byte* keys = cache.head_of(cache.keys, slot.page, head);
  float sum = 0;
  for (int i = 0; i < cache.keys.size; ++i)
    sum = fmaf(load(query + i), load_cached(cache.keys, keys, slot.index, Cache::key_index(slot.index, i)),
               sum);
  return sum;
}

}  // namespace norma::cuda
