// The indexer's scores, and the copying of chosen keys and values to pages of their own.

#include "backends/cpu/kernels/cache.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {
namespace {

template <class Cache>
[[gnu::flatten]] void score_keys_in(const IndexQuery& query, int first, int end, float* scores,
                                    float* scratch) {
  const auto layout = key_layout<Cache>(query.keys.size);
  float* weights = scratch;
  const auto encoded = [&](size_t head) { return scratch + query.heads + head * layout.words; };
  for (int head = 0; head < query.heads; ++head) {
    const auto put = [elements = reinterpret_cast<typename Cache::Element*>(encoded(head))](
                         int i, auto element) { elements[i] = element; };
    const float* values = query.values + static_cast<size_t>(head) * query.keys.size;
    weights[head] = query.weights[head] * encode_for_scores<Cache>(values, query.keys.size, put);
  }

  for (int at = first; at < end; at += panel_rows) {
    const std::byte* page = query.keys.first_page + query.pages[at / page_size] * query.page_stride;
    const std::byte* panel = page + layout.offset(at % page_size, 0);
    const auto keys = [=](ptrdiff_t i, int v) {
      return load<typename Cache::Vector>(panel + i * word_row_bytes + v * vector_bytes);
    };
    F32 totals[panel_vectors] = {};
    for_each_tile<word_tile_rows>(query.heads, [&]<int rows>(int head) {
      typename Cache::Vector sums[rows][panel_vectors] = {};
      add_products(sums, 0, layout.words, keys, [&](int row) { return encoded(head + row); });
      for_each_sum<rows>([&](int row, int v) {
        totals[v] = fma(max(__builtin_convertvector(sums[row][v], F32), F32{}), splat(weights[head + row]),
                        totals[v]);
      });
    });
    for (int v = 0; v < panel_vectors; ++v) {
      const F32 score =
          totals[v] * load<F32>(page + layout.scales_at() + (at % page_size + v * lanes) * sizeof(float));
      store(scores + at + v * lanes, score >= -infinity ? score : F32{});
    }
  }
}

void score_keys(const IndexQuery& query, int first, int end, float* scores, float* scratch) {
  with_cache(query.keys.type,
             [&]<class Cache>(Cache) { score_keys_in<Cache>(query, first, end, scores, scratch); });
}

template <class Cache>
void copy_scale(PageLayout<Cache> layout, const SlotCopy& copy) {
  store(copy.to + layout.scales_at() + copy.to_slot * sizeof(float),
        load<float>(copy.from + layout.scales_at() + copy.from_slot * sizeof(float)));
}

void copy_key(plan::CacheType type, int size, SlotCopy copy) {
  with_cache(type, [=]<class Cache>(Cache) {
    const auto layout = key_layout<Cache>(size);
    const std::byte* from = copy.from + layout.offset(copy.from_slot, 0);
    std::byte* to = copy.to + layout.offset(copy.to_slot, 0);
    for (size_t at = 0; at < layout.panel_bytes(); at += word_row_bytes)
      store(to + at, load<uint32_t>(from + at));
    copy_scale(layout, copy);
  });
}

void copy_value(plan::CacheType type, int size, SlotCopy copy) {
  with_cache(type, [=]<class Cache>(Cache) {
    const auto layout = value_layout<Cache>(size);
    for (int first = 0; first < size; first += panel_rows) {
      const std::byte* from = copy.from + layout.offset(first, copy.from_slot);
      std::byte* to = copy.to + layout.offset(first, copy.to_slot);
      NORMA_UNROLL for (size_t at = 0; at < word_row_bytes; at += 4)
          store(to + at, load<typename Cache::Element>(from + at));
    }
    copy_scale(layout, copy);
  });
}

}  // namespace

SparseKernels sparse_kernels() { return {score_keys, copy_key, copy_value}; }

}  // namespace norma::cpu::NORMA_ISA
