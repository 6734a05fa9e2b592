// The indexer's scores, and the copying of chosen keys and values to pages of their own.

#include "backends/cpu/kernels/cache.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

template <class Cache>
[[gnu::flatten]] void score_keys_in(const IndexQuery& query, int first, int end, float* scores,
                                    float* scratch) {
  const KeyLayout<Cache> layout(query.keys.size);
  float* weights = scratch;
  const auto encoded = [&](size_t head) { return scratch + query.heads + head * layout.words; };
  for (int head = 0; head < query.heads; ++head) {
    const float* values = query.values + static_cast<size_t>(head) * query.keys.size;
    weights[head] = query.weights[head] * encode_query<Cache>(values, query.keys.size, encoded(head));
  }

  for (int at = first; at < end; at += panel_rows) {
    const std::byte* page = query.keys.first_page + query.pages[at / page_size] * query.page_stride;
    const std::byte* panel = page + layout.offset(at % page_size, 0);
    const auto keys = [=](ptrdiff_t i, int v) { return layout(panel, i, v); };
    F32 totals[panel_vectors] = {};
    for_each_tile<word_tile_rows>(query.heads, [&]<int rows>(int head) {
      typename Cache::Vector sums[rows][panel_vectors] = {};
      add_products(sums, 0, layout.words, keys, [&](int row) { return encoded(head + row); });
      for_each_sum<rows>([&](int row, int v) {
        totals[v] = fma(max(F32{}, __builtin_convertvector(sums[row][v], F32)), splat(weights[head + row]),
                        totals[v]);
      });
    });
    for (int v = 0; v < panel_vectors; ++v) {
      const F32 score =
          totals[v] * load<F32>(page + layout.scales_at() + (at % page_size + v * lanes) * sizeof(float));
      store(scores + at + v * lanes, score);
    }
  }
}

void score_keys(const IndexQuery& query, int first, int end, float* scores, float* scratch) {
  with_cache(query.keys.type,
             [&]<class Cache>(Cache) { score_keys_in<Cache>(query, first, end, scores, scratch); });
}

template <class Layout>
[[gnu::flatten]] void copy_slot(int size, SlotCopy copy) {
  const Layout layout(size);
  const auto move = [=]<class T>(T, auto offset_of) {
    store(copy.to + offset_of(copy.to_slot), load<T>(copy.from + offset_of(copy.from_slot)));
  };
  move(float{}, [=](int slot) { return layout.scales_at() + slot * sizeof(float); });
  for (int first = 0; first < size; first += Layout::group) {
    if constexpr (has_factors<typename Layout::Cache>)
      move(typename Layout::Factor{}, [=](int slot) { return layout.factor_at(slot, first); });
    for (int i = 0; i < min(Layout::group, size - first); ++i) {
      move(typename Layout::Stored{},
           [=](int slot) { return layout.element_at(slot, first) + layout.element_at(0, i); });
    }
  }
}

void copy_key(plan::CacheType type, int size, SlotCopy copy) {
  with_cache(type, [=]<class Cache>(Cache) { copy_slot<KeyLayout<Cache>>(size, copy); });
}

void copy_value(plan::CacheType type, int size, SlotCopy copy) {
  with_cache(type, [=]<class Cache>(Cache) { copy_slot<ValueLayout<Cache>>(size, copy); });
}

}  // namespace

SparseKernels sparse_kernels() { return {score_keys, copy_key, copy_value}; }

}  // namespace norma::cpu::NORMA_ISA
