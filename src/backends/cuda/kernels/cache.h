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

NORMA_DEVICE float load_cached(const CachePart& part, const std::byte* head, int index) {
  return part.in_floats ? load(as<float>(head) + index) : from_half(load(as<uint16_t>(head) + index));
}

/// Halves saturate, so that a huge key or value stays finite.
NORMA_DEVICE void store_cached(const CachePart& part, std::byte* head, int index, float value) {
  if (part.in_floats) return store(as<float>(head) + index, value);
  store(as<uint16_t>(head) + index, static_cast<uint16_t>(to_halves(clamped(value, -65504, 65504), 0)));
}

NORMA_DEVICE float dot_with_key(const float* query, const Cache& cache, int head, Slot slot) {
  const std::byte* keys = cache.head_of(cache.keys, slot.page, head);
  float sum = 0;
  for (int i = 0; i < cache.keys.size; ++i)
    sum = fmaf(load(query + i), load_cached(cache.keys, keys, Cache::key_index(slot.index, i)), sum);
  return sum;
}

}  // namespace norma::cuda
