// The indexer's scores, and the copying of chosen keys and values to pages of their own.

#include <type_traits>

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

  const int in_panel = query.keys_in_page < panel_outputs ? query.keys_in_page : panel_outputs;
  for (int at = first; at < end; at += in_panel) {
    const int slot = at % query.keys_in_page;
    const std::byte* page = query.keys.first_page + query.pages[at / query.keys_in_page] * query.page_stride;
    const std::byte* panel = page + layout.offset(slot, 0);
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
    for (int v = 0; v < panel_vectors; ++v)
      totals[v] *= load<F32>(page + layout.scales_at() + (slot + v * lanes) * sizeof(float));
    __builtin_memcpy(scores + at, totals, in_panel * sizeof(float));
  }
}

void score_keys(const IndexQuery& query, int first, int end, float* scores, float* scratch) {
  with_fine_cache(query.keys.type,
                  [&]<class Cache>(Cache) { score_keys_in<Cache>(query, first, end, scores, scratch); });
}

template <class Cache>
[[gnu::flatten]] void raise_tops_in(const IndexQuery& query, int block_size, int first, int end, float* tops,
                                    float* scratch) {
  const KeyLayout<Cache> layout(query.keys.size);
  float* scales = scratch;
  const auto encoded = [&](size_t head) { return scratch + query.heads + head * layout.words; };
  for (int head = 0; head < query.heads; ++head) {
    const float* values = query.values + static_cast<size_t>(head) * query.keys.size;
    scales[head] = encode_query<Cache>(values, query.keys.size, encoded(head));
  }
  const auto raise = [&](size_t block, int head, float product) {
    float& top = tops[block * query.heads + head];
    if (product * scales[head] > top) top = product * scales[head];
  };

  for (int at = first / panel_outputs * panel_outputs; at < end; at += panel_outputs) {
    const std::byte* page = query.keys.first_page + query.pages[at / page_size] * query.page_stride;
    const std::byte* panel = page + layout.offset(at % page_size, 0);
    const std::byte* key_scales = page + layout.scales_at() + at % page_size * sizeof(float);
    const auto keys = [=](ptrdiff_t i, int v) { return layout(panel, i, v); };
    const int block = at / block_size;
    const bool is_in_one_block = at + panel_outputs <= min(end, (block + 1) * block_size);
    for_each_tile<word_tile_rows>(query.heads, [&]<int rows>(int head) {
      typename Cache::Vector sums[rows][panel_vectors] = {};
      add_products(sums, 0, layout.words, keys, [&](int row) { return encoded(head + row); });
      F32 products[rows][panel_vectors];
      for_each_sum<rows>([&](int row, int v) {
        products[row][v] =
            __builtin_convertvector(sums[row][v], F32) * load<F32>(key_scales + v * sizeof(F32));
      });
      for (int row = 0; row < rows; ++row) {
        if (is_in_one_block) {
          raise(block, head + row, max_of_lanes(max(products[row][0], products[row][1])));
          continue;
        }
        for (int i = max(first - at, 0); i < min(end - at, panel_outputs); ++i)
          raise((at + i) / block_size, head + row, products[row][i / lanes][i % lanes]);
      }
    });
  }
}

void raise_tops(const IndexQuery& query, int block_size, int first, int end, float* tops, float* scratch) {
  with_fine_cache(query.keys.type, [&]<class Cache>(Cache) {
    raise_tops_in<Cache>(query, block_size, first, end, tops, scratch);
  });
}

/// Copies a T for each slot, from `offset_of(slot)` in its page, and again for each of `rows` rows.
template <class T>
void gather_lanes(const CacheView& view, const PageOfSlots& from, std::byte* page, int rows, auto offset_of) {
  constexpr int together = 8;
  constexpr size_t row_bytes = sizeof(T) * panel_outputs;
  for (int first = 0; first < page_size; first += together) {
    const std::byte* sources[together];
    NORMA_UNROLL for (int i = 0; i < together; ++i) sources[i] =
        view.first_page + from[first + i].page_offset + offset_of(from[first + i].slot);
    std::byte* to = page + offset_of(first);
    for (size_t at = 0; at < rows * row_bytes; at += row_bytes) {
      NORMA_UNROLL for (int i = 0; i < together; ++i)
          store(to + at + i * sizeof(T), load<T>(sources[i] + at));
    }
  }
}

void gather_scales(const CacheView& view, const PageOfSlots& from, std::byte* page, size_t scales_at) {
  gather_lanes<float>(view, from, page, 1, [=](size_t slot) { return scales_at + slot * sizeof(float); });
}

/// What one position, or one dimension, has in a row of a panel.
template <class Cache>
using Lane = std::conditional_t<has_factors<Cache>, uint16_t, uint32_t>;

template <class Cache>
[[gnu::flatten]] void gather_keys_in(const CacheView& keys, const PageOfSlots& from, std::byte* page) {
  using Layout = KeyLayout<Cache>;
  const Layout layout(keys.size);
  gather_scales(keys, from, page, layout.scales_at());
  gather_lanes<Lane<Cache>>(keys, from, page, layout.words,
                            [&](int slot) { return layout.element_at(slot, 0); });
  if constexpr (has_factors<Cache>) {
    gather_lanes<typename Layout::Factor>(keys, from, page, parts_needed(keys.size, Layout::group),
                                          [&](int slot) { return layout.factor_at(slot, 0); });
  }
}

/// A row of values has a part of each lane for each of its positions.
template <class Cache>
[[gnu::flatten]] void gather_values_in(const CacheView& values, const PageOfSlots& from, std::byte* page) {
  using Layout = ValueLayout<Cache>;
  using Lanes [[gnu::vector_size(vector_bytes)]] = Lane<Cache>;
  constexpr int bits = 8 * sizeof(typename Cache::Stored);
  constexpr auto mask = static_cast<Lane<Cache>>((uint64_t{1} << bits) - 1);
  const Layout layout(values.size);
  gather_scales(values, from, page, layout.scales_at());
  for (int panel = 0; panel < layout.panels; ++panel) {
    const std::byte* first_panel = values.first_page + panel * layout.panel_bytes();
    std::byte* to = page + panel * layout.panel_bytes();
    for (int word = 0; word < layout.words; ++word, to += Layout::row_bytes) {
      Lanes row[Layout::row_bytes / vector_bytes] = {};
      NORMA_UNROLL for (int part = 0; part < per_word<Cache>; ++part) {
        const auto [page_offset, slot] = from[word * per_word<Cache> + part];
        const std::byte* source = first_panel + page_offset + slot / per_word<Cache> * Layout::row_bytes;
        NORMA_UNROLL for (Lanes& lanes_of_row : row) {
          lanes_of_row |= (load<Lanes>(source) >> slot % per_word<Cache> * bits & mask) << part * bits;
          source += vector_bytes;
        }
      }
      __builtin_memcpy(to, row, sizeof row);
    }
    if constexpr (has_factors<Cache>) {
      gather_lanes<typename Layout::Factor>(
          values, from, page, 1, [&](int slot) { return layout.factor_at(slot, panel * panel_outputs); });
    }
  }
}

void gather_keys(const CacheView& keys, const PageOfSlots& from, std::byte* page) {
  with_fine_cache(keys.type, [&]<class Cache>(Cache) { gather_keys_in<Cache>(keys, from, page); });
}

void gather_values(const CacheView& values, const PageOfSlots& from, std::byte* page) {
  with_fine_cache(values.type, [&]<class Cache>(Cache) { gather_values_in<Cache>(values, from, page); });
}

}  // namespace

SparseKernels sparse_kernels() { return {score_keys, gather_keys, gather_values, raise_tops}; }

}  // namespace norma::cpu::NORMA_ISA
