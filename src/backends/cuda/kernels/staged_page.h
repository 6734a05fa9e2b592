#pragma once

#include "backends/cuda/kernels/teams.h"

namespace norma::cuda {

/// A block's copy of one page of one cached head. The keys are replaced while the values are in use, and the
/// values while the keys are.
class StagedPage {
 public:
  NORMA_DEVICE explicit StagedPage(const HalvesAttention& attention)
      : head(block_y() % attention.cache.heads),
        first_column(block_y() / attention.cache.heads * HalvesAttention::columns),
        columns(lesser(HalvesAttention::columns, attention.cache.values.padded_size - first_column)),
        attention_(attention) {}

  /// `place` counts from the start of the cache. The keys are followed by their units.
  NORMA_DEVICE const std::byte* keys(int place) const {
    return attention_.stages_keys ? shared_memory() + attention_.keys_offset : cached(cache().keys, place);
  }

  NORMA_DEVICE static std::byte* value_units() { return shared_memory() + HalvesAttention::units_offset; }
  NORMA_DEVICE static std::byte* values() { return shared_memory() + HalvesAttention::values_offset; }
  NORMA_DEVICE static std::byte* keys_signal() { return shared_memory(); }
  NORMA_DEVICE static std::byte* values_signal() { return shared_memory() + 16; }

  template <bool once>
  NORMA_DEVICE void fetch_keys(int place) const {
    if (warp() != 0 || !is_fetching_lane() || !attention_.stages_keys) return;
    fetch<once>(shared_memory() + attention_.keys_offset, cached(cache().keys, place),
                static_cast<int>(cache().keys.head_bytes), keys_signal());
  }

  template <bool once>
  NORMA_DEVICE void fetch_values(int place) {
    if (warp() != warps() - 1) return;
    if (is_fetching_lane()) {
      fetch<once>(values(), cached(cache().values, place) + 2 * Cache::index_of(0, first_column),
                  2 * plan::page_size * columns, values_signal());
    }
    units_ = load(as<Vector<float, 2>>(cached(cache().values, place) + cache().values.units_offset) + lane());
  }

  /// The rest of a page may have an old unit of NaN, which a weight of 0 would not hide.
  NORMA_DEVICE void put_value_units(int last_slot) const {
    if (warp() != warps() - 1) return;
    const int slot = lane() % 8 * 8 + lane() / 8 * 2;
    store(as<Vector<float, 2>>(value_units()) + lane(),
          {slot <= last_slot ? units_[0] : 0, slot < last_slot ? units_[1] : 0});
  }

  const int head;
  const int first_column;
  const int columns;

 private:
  NORMA_DEVICE const Cache& cache() const { return attention_.cache; }
  NORMA_DEVICE const std::byte* cached(const CachePart& part, int place) const {
    return cache().head_of(part, place, head);
  }

  const HalvesAttention& attention_;
  Vector<float, 2> units_{};  // On their way.
};

}  // namespace norma::cuda
