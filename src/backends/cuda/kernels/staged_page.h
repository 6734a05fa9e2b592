#pragma once

#include "backends/cuda/kernels/quantized_cache.h"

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

  /// Each signal stands for the entries and their units.
  static constexpr int fetches = 2;

  NORMA_DEVICE bool fetches_keys() const { return attention_.stages_keys && !cache().keys.is_quantized(); }
  NORMA_DEVICE bool fetches_values() const { return !cache().values.is_quantized(); }

  /// What is quantized is not fetched. All threads turn it into halves, once they are done with the last
  /// page.
  NORMA_DEVICE void widen(int place) const {
    const CachePart& of_keys = cache().keys;
    const CachePart& of_values = cache().values;
    if (!of_keys.is_quantized() && !of_values.is_quantized()) return;
    std::byte* to = shared_memory() + attention_.keys_offset;
    if (of_keys.is_quantized())
      widen_page(of_keys, cached(of_keys, place), 0, of_keys.padded_size, to, to + of_keys.halves_bytes());
    if (of_values.is_quantized())
      widen_page(of_values, cached(of_values, place), first_column, columns, values(), value_units());
    sync_block();
  }

  template <bool once>
  NORMA_DEVICE void fetch_keys(int place) const {
    if (warp() != 0 || !is_fetching_lane() || !fetches_keys()) return;
    std::byte* to = shared_memory() + attention_.keys_offset;
    const std::byte* from = cached(cache().keys, place);
    const int bytes = static_cast<int>(cache().keys.units_offset);
    fetch<once>(to, from, bytes, keys_signal());
    fetch<once>(to + bytes, from + bytes, HalvesAttention::units_bytes, keys_signal());
  }

  template <bool once>
  NORMA_DEVICE void fetch_values(int place) const {
    if (warp() != warps() - 1 || !is_fetching_lane() || !fetches_values()) return;
    const std::byte* from = cached(cache().values, place);
    fetch<once>(values(), from + 2 * Cache::index_of(0, first_column), 2 * plan::page_size * columns,
                values_signal());
    fetch<once>(value_units(), from + cache().values.units_offset, HalvesAttention::units_bytes,
                values_signal());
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
};

}  // namespace norma::cuda
