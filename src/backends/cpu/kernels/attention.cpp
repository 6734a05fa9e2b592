// A query's result for a segment depends only on the keys that it sees there. Those that it does not see get
// a weight of exactly 0, so its neighbours in a tile change nothing.

#include "backends/cpu/kernels/cache.h"
#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/nibbles.h"
#include "backends/cpu/kernels/table.h"
#include "backends/cpu/kernels/word_pairs.h"

namespace norma::cpu::NORMA_ISA {
namespace {

constexpr int padded(int size) { return parts_needed(size, panel_outputs) * panel_outputs; }

/// Working memory for each query of a tile. The encoded queries and the mixed values follow it.
struct alignas(cache_line) Desk {
  static constexpr int row_size = segment_size + 16;  // The padding spreads rows over the sets of the cache.

  float scores[max_queries][row_size];  // Then, in place, the weights as the value cache multiplies them.
  float query_scales[max_queries];
  float weight_scales[max_queries];
  uint32_t query_terms[max_queries];  // These two are those of word_pairs.h.
  uint32_t weight_terms[max_queries];
  I32 transposed[segment_size / 2][panel_vectors];  // A panel of values that lie in the keys.
};

void merge_partial(Partial& into, const Partial& next, int size) {
  if (next.total == 0) return;
  if (into.total == 0) {
    __builtin_memcpy(into.mixed, next.mixed, size * sizeof(float));
    into = {next.top, next.total, into.mixed};
    return;
  }
  const bool rises = next.top > into.top;
  const Partial high = rises ? next : into;
  const Partial low = rises ? into : next;
  const F32 shrink = exp_nonpositive(splat(low.top - high.top));
  float* mixed = into.mixed;
  for_each_vector(size, [=](auto at) { at.put(mixed, fma(at(low.mixed), shrink, at(high.mixed))); });
  into = {high.top, low.total * shrink[0] + high.total, mixed};
}

/// The positions that are multiplied together: a page for each of the memory's streams.
constexpr int stretch = memory_streams * page_size;

/// The pages that will be read next. They are fetched side by side, at the pace at which these are
/// multiplied.
struct PagesAhead {
  const std::byte* pages[memory_streams];
  size_t step;  // For each word multiplied.

  auto reader(auto layout, const std::byte* panel) {
    constexpr int lines = parts_needed(decltype(layout)::word_bytes, cache_line);
    return [this, layout, panel, each = step / lines](size_t i, int v) {
      if (v < lines) {
        const std::byte*& next = pages[i % memory_streams];
        prefetch_far(next);
        next += each;
      }
      return layout(panel, i, v);
    };
  }
};

/// Takes 16-bit numbers from `a` and `b` in turns.
NORMA_INLINE void zip_halves(I32 a, I32 b, I32 (&zipped)[2]) {
  [&]<int... i>(std::integer_sequence<int, i...>) {
    zipped[0] = as<I32>(__builtin_shufflevector(as<I16>(a), as<I16>(b), (i / 2 + i % 2 * 2 * lanes)...));
    zipped[1] =
        as<I32>(__builtin_shufflevector(as<I16>(a), as<I16>(b), (lanes + i / 2 + i % 2 * 2 * lanes)...));
  }(std::make_integer_sequence<int, 2 * lanes>{});
}

/// As in word_pairs.h. It takes a stretch to be one page.
template <class Cache>
constexpr bool can_pair = lanes == 16 && stretch == page_size && std::is_same_v<Cache, IntegerCache>;

constexpr int page_words = page_size / 2;

class TileAttention {
 public:
  TileAttention(const QueryTile& tile, std::byte* scratch, bool may_pair)
      : tile_(tile),
        pairs_(may_pair && tile.count > word_tile_rows),
        desk_(*reinterpret_cast<Desk*>(scratch)),
        queries_(reinterpret_cast<float*>(scratch + sizeof(Desk))),
        query_stride_(padded(tile.keys.size)),
        mixed_(queries_ + max_queries * query_stride_),
        mixed_stride_(padded(tile.values.size)) {
    with_cache(tile.keys.type, [this]<class Cache>(Cache) { encode_queries<Cache>(); });
    with_cache(tile.values.type, [this]<class Cache>(Cache) {
      value_scales_at_ = tile_.values.is_in_keys ? KeyLayout<Cache>(tile_.keys.size).scales_at()
                                                 : ValueLayout<Cache>(tile_.values.size).scales_at();
    });
  }

  void add_segment(int segment, Partial* partials) {
    start_ = segment * segment_size;
    first_ = max(start_, tile_.queries[0].first);
    end_ = min(start_ + segment_size, tile_.queries[tile_.count - 1].end);
    if (first_ >= end_) return;

    Partial found[max_queries];
    with_cache(tile_.keys.type, [this]<class Cache>(Cache) { score<Cache>(); });
    with_cache(tile_.values.is_in_keys ? plan::CacheType::F16 : tile_.values.type, [&]<class Cache>(Cache) {
      weigh<std::conditional_t<Cache::scaled, IntegerCache, Cache>>(found);
      mix<Cache>();
    });
    const int head_size = tile_.values.is_in_keys ? tile_.keys.size : tile_.values.size;
    for (int row = 0; tile_.values.type == plan::CacheType::Q4_0 && row < tile_.count; ++row)
      rotate_head(mixed(row), tile_.values.size, head_size, mixed(row));
    for (int row = 0; row < tile_.count; ++row) merge_partial(partials[row], found[row], tile_.values.size);
  }

 private:
  /// Whole panels of the segment.
  struct Range {
    int from;
    int to;
  };

  /// Shorter tiles are too rare to have loops of their own.
  template <class Cache, int rows>
  bool is_paired(const CacheView& view) const {
    // Values that lie in keys of fewer bits are mixed as integers too, but theirs are twice as large.
    return can_pair<Cache> && rows == word_tile_rows && pairs_ && view.type == plan::CacheType::F16;
  }

  /// Only whole pages of values are paired.
  bool is_whole_page(int at) const { return at >= first_ && at + page_size <= end_; }

  const std::byte* values_at(int position, size_t offset) const {
    if (!tile_.values.is_in_keys) return page_of(tile_.values, position) + offset;
    return reinterpret_cast<const std::byte*>(desk_.transposed[(position - start_) / 2]);
  }

  float* query(int row) const { return queries_ + row * query_stride_; }
  float* mixed(int row) const { return mixed_ + row * mixed_stride_; }

  const std::byte* page_of(const CacheView& view, int position) const {
    return view.first_page + tile_.pages[position / page_size] * tile_.page_stride;
  }

  F32 scales_at(const CacheView& view, auto layout, int position) const {
    return load<F32>(page_of(view, position) + layout.scales_at() + position % page_size * sizeof(float));
  }

  struct Stretch {
    bool are_keys;
    int start;
  };

  /// After a segment's keys come its values, and then the next segment's keys.
  Stretch after(Stretch last) const {
    if (last.start + stretch < end_ || last.start >= end_) return {last.are_keys, last.start + stretch};
    return {!last.are_keys, last.are_keys ? first_ / stretch * stretch : start_ + segment_size};
  }

  /// What follows the stretch of `view` at `position`. A few queries finish a page too soon to wait for the
  /// next.
  PagesAhead pages_after(const CacheView& view, int position, auto layout) const {
    const Stretch next = after({&view == &tile_.keys, position / stretch * stretch});
    const auto [are_keys, start] = memory_streams == 1 && tile_.count <= word_tile_rows ? after(next) : next;
    const int last = tile_.queries[tile_.count - 1].end - 1;
    const size_t paced = layout.panels * layout.factors_at();

    PagesAhead ahead{.step = layout.word_bytes / parts_needed(tile_.count, word_tile_rows)};
    NORMA_UNROLL for (int i = 0; i < memory_streams; ++i) ahead.pages[i] =
        page_of(are_keys ? tile_.keys : tile_.values, min(start + i * page_size, last));
    if constexpr (memory_streams == 1) prefetch(ahead.pages[0] + paced, layout.bytes() - paced);
    return ahead;
  }

  template <class Cache>
  void encode_queries() {
    for (int row = 0; row < tile_.count; ++row) {
      const float* values = tile_.queries[row].values;
      if constexpr (has_nibbles<Cache>) {
        rotate_head(values, tile_.keys.size, tile_.keys.size, query(row));
        values = query(row);
      }
      desk_.query_scales[row] = tile_.scale * encode_query<Cache>(values, tile_.keys.size, query(row));
      if (can_pair<Cache> && pairs_) {
        const I32 terms = add_row_terms(I32{}, query(row), parts_needed(tile_.keys.size, 2));
        desk_.query_terms[row] = sum_of_lanes(as<U32>(terms));
      }
    }
  }

  template <class Cache>
  [[gnu::flatten, gnu::noinline]] void score() {
    const KeyLayout<Cache> layout(tile_.keys.size);
    PagesAhead ahead = pages_after(tile_.keys, first_, layout);
    for (int at = first_ / panel_outputs * panel_outputs; at < end_; at += panel_outputs) {
      if (at > first_ && at % stretch == 0) ahead = pages_after(tile_.keys, at, layout);
      const std::byte* panel = page_of(tile_.keys, at) + layout.offset(at % page_size, 0);
      if constexpr (memory_streams == 1) {  // weigh() needs these before the stream reaches them.
        prefetch(page_of(tile_.values, at) + value_scales_at_ + at % page_size * sizeof(float),
                 panel_outputs * sizeof(float));
      }
      const F32 key_scales[] = {scales_at(tile_.keys, layout, at), scales_at(tile_.keys, layout, at + lanes)};
      U32 starts[panel_vectors] = {};
      if constexpr (can_pair<Cache>) {
        if (pairs_)
          subtract_panel_terms(starts, layout.words, [&](size_t i, int v) { return layout(panel, i, v); });
      }
      for_each_tile<word_tile_rows>(tile_.count, [&]<int rows>(int first) {
        typename Cache::Vector sums[rows][panel_vectors] = {};
        const auto queries = [&](int row) { return query(first + row); };
        if (!is_paired<Cache, rows>(tile_.keys)) {
          add_products(sums, 0, layout.words, ahead.reader(layout, panel), queries);
        } else if constexpr (can_pair<Cache>) {
          for_each_sum<rows>(
              [&](int row, int v) { sums[row][v] = as<I32>(starts[v] - desk_.query_terms[first + row]); });
          add_paired_products(sums, layout.words, ahead.reader(layout, panel), queries);
        }
        float* scores = &desk_.scores[first][at - start_];
        const float* scales = desk_.query_scales + first;
        for_each_sum<rows>([&](int row, int v) {
          store(scores + row * Desk::row_size + v * lanes,
                __builtin_convertvector(sums[row][v], F32) * key_scales[v] * scales[row]);
        });
      });
    }
  }

  /// Turns the scores into the weights of the values. Each pass ends in a long chain of dependent steps, so
  /// it goes over all the queries before the next needs its results.
  template <class Cache>
  [[gnu::flatten, gnu::noinline]] void weigh(Partial* found) {
    const Range range{(first_ - start_) / panel_outputs * panel_outputs, padded(end_ - start_)};
    for (int row = 0; row < tile_.count; ++row) found[row] = {mask(row, range), 0, mixed(row)};

    float value_scales[segment_size];
    for (int at = range.from / page_size * page_size; Cache::scaled && at < range.to; at += page_size)
      __builtin_memcpy(value_scales + at, page_of(tile_.values, start_ + at) + value_scales_at_,
                       page_size * sizeof(float));
    for (int row = 0; row < tile_.count; ++row)
      found[row].total = exponentiate<Cache>(row, range, found[row].top, value_scales);

    for (int row = 0; Cache::scaled && row < tile_.count; ++row) {
      float* weights = desk_.scores[row];
      round_to_words(weights + range.from, range.to - range.from, desk_.weight_scales[row],
                     reinterpret_cast<int16_t*>(weights) + range.from);
    }
  }

  void add_bias(const Query& query, Range range, float* scores) const {
    const int reach = tile_.bias_reach;
    for (int at = range.from; at < range.to; at += lanes) {
      const int offset = start_ + at - query.position;
      F32 bias = splat(query.bias[-reach]);
      if (offset >= -reach && offset + lanes - 1 <= reach) {
        bias = load<F32>(query.bias + offset);
      } else if (offset + lanes - 1 > -reach) {
        for (int i = 0; i < lanes; ++i) bias[i] = query.bias[min(max(offset + i, -reach), reach)];
      }
      store(scores + at, load<F32>(scores + at) + bias);
    }
  }

  void add_query_bias(const Query& query, Range range, float* scores) const {
    static_assert(panel_outputs <= BiasBasis::padding);
    const BiasBasis basis = tile_.basis;
    for (int at = range.from; at < range.to; at += panel_outputs) {
      const int offset = start_ + at - query.position;
      if (offset > 0 || offset + panel_outputs <= 1 - basis.extent) continue;
      F32 sums[] = {load<F32>(scores + at), load<F32>(scores + at + lanes)};
      const float* entries = basis.at_query + offset;
      for (ptrdiff_t i = 0; i < basis.rank; ++i) {
        const float* row = entries + i * (basis.extent + BiasBasis::padding);
        NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) sums[v] =
            fma(load<F32>(row + v * lanes), splat(query.coefficients[i]), sums[v]);
      }
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) store(scores + at + v * lanes, sums[v]);
    }
  }

  /// Caps and tilts a query's scores, hides those of keys that it does not see, and returns the highest.
  float mask(int row, Range range) {
    float* scores = desk_.scores[row];
    const int first_seen = tile_.queries[row].first - start_;
    const int end_seen = tile_.queries[row].end - start_;
    if (first_seen >= segment_size || end_seen <= 0) {
      for (int at = range.from; at < range.to; at += lanes) store(scores + at, splat(-infinity));
      return 0;
    }

    const float cap = tile_.score_cap;
    for (int at = range.from; cap != 0 && at < range.to; at += lanes)
      store(scores + at, soft_capped(load<F32>(scores + at), cap));
    if (tile_.queries[row].bias != nullptr) add_bias(tile_.queries[row], range, scores);
    if (tile_.basis.rank > 0) add_query_bias(tile_.queries[row], range, scores);
    const float slope = tile_.queries[row].slope;
    for (int at = range.from; slope != 0 && at < range.to; at += lanes) {
      const F32 ahead =
          __builtin_convertvector(lane_numbers() + (start_ + at - tile_.queries[row].position), F32);
      store(scores + at, fma(negative_magnitude(ahead), splat(slope), load<F32>(scores + at)));
    }
    for (int at = range.from; at < first_seen; at += lanes)
      store(scores + at, lane_numbers() < first_seen - at ? splat(-infinity) : load<F32>(scores + at));
    for (int at = end_seen & -lanes; at < range.to; at += lanes)
      store(scores + at, lane_numbers() < end_seen - at ? load<F32>(scores + at) : splat(-infinity));

    F32 tops[] = {splat(-infinity), splat(-infinity)};
    for (int at = range.from; at < range.to; at += panel_outputs) {
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) tops[v] =
          max(tops[v], load<F32>(scores + at + v * lanes));
    }
    return max_of_lanes(max(tops[0], tops[1]));
  }

  /// Replaces a query's scores with its weights times the values' scales, and returns the weights' total.
  template <class Cache>
  float exponentiate(int row, Range range, float top, const float* value_scales) {
    float* scores = desk_.scores[row];
    F32 total{};
    F32 weights_sum{};
    F32 heaviest{};
    for (int at = range.from; at < range.to; at += panel_outputs) {
      F32 shares[] = {load<F32>(scores + at) - top, load<F32>(scores + at + lanes) - top};
      exp_nonpositive(shares);
      NORMA_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        F32 weights = shares[v];
        total += weights;
        if constexpr (Cache::scaled) {
          // A slot that the sequence has not written may hold anything.
          weights = weights == 0 ? F32{} : weights * load<F32>(value_scales + at + v * lanes);
          weights_sum += weights;
          heaviest = max(heaviest, weights);
        }
        store(scores + at + v * lanes, weights);
      }
    }

    desk_.weight_scales[row] = 1;
    if constexpr (Cache::scaled) {
      // A key's elements may be twice as large as a value's.
      const float limit = tile_.values.is_in_keys ? Cache::weights_limit / 2 : Cache::weights_limit;
      desk_.weight_scales[row] =
          max(max_of_lanes(heaviest) / IntegerCache::element_limit, sum_of_lanes(weights_sum) / limit);
    }
    return sum_of_lanes(total);
  }

  template <class Cache>
  [[gnu::flatten, gnu::noinline]] void mix() {
    const ValueLayout<Cache> layout(tile_.values.size);
    const bool pairs = is_paired<Cache, word_tile_rows>(tile_.values);
    for (int row = 0; pairs && row < tile_.count; ++row) {
      I32 terms{};
      for (int at = 0; at < segment_size; at += page_size) {
        if (is_whole_page(start_ + at)) terms = add_row_terms(terms, desk_.scores[row] + at / 2, page_words);
      }
      desk_.weight_terms[row] = sum_of_lanes(as<U32>(terms));
    }
    for (int from = first_ / stretch * stretch; from < end_; from += stretch) {
      PagesAhead ahead = pages_after(tile_.values, from, layout);
      for (int panel = 0; panel < layout.panels; ++panel) {
        if (tile_.values.is_in_keys) transpose_keys(from, panel);
        U32 starts[panel_vectors] = {};
        if constexpr (can_pair<Cache>) {
          const std::byte* values = values_at(from, panel * layout.panel_bytes());
          if (pairs && is_whole_page(from))
            subtract_panel_terms(starts, page_words, [&](size_t i, int v) { return layout(values, i, v); });
        }
        for_each_tile<word_tile_rows>(tile_.count, [&]<int rows>(int first) {
          mix_tile<rows>(layout, ahead, from, panel, first, starts);
        });
      }
    }
  }

  /// Lays out some elements of a stretch's keys as a panel of values.
  [[gnu::noinline]] void transpose_keys(int from, int panel) {
    with_cache(tile_.keys.type, [&]<class Cache>(Cache) {
      if constexpr (Cache::scaled) {
        const KeyLayout<Cache> layout(tile_.keys.size);
        for (int at = max(from, first_ / lanes * lanes); at < min(end_, from + stretch); at += lanes) {
          const std::byte* keys =
              page_of(tile_.keys, at) + layout.offset(at % page_size / panel_outputs * panel_outputs, 0);
          I32 square[lanes];
          NORMA_UNROLL for (int i = 0; i < lanes; ++i) square[i] =
              layout(keys, min(panel * lanes + i, layout.words - 1), at / lanes % panel_vectors);
          transpose(square);
          NORMA_UNROLL for (int i = 0; i < lanes; i += 2)
              zip_halves(square[i], square[i + 1], desk_.transposed[(at - start_ + i) / 2]);
        }
      }
    });
  }

  /// Between stretches, the sums wait unscaled where the results will be.
  template <int rows, class Cache>
  void mix_tile(ValueLayout<Cache> layout, PagesAhead& ahead, int from, int panel, int first,
                const U32 (&starts)[panel_vectors]) {
    using Vector = typename Cache::Vector;
    constexpr bool is_whole = stretch == segment_size;
    const auto place = [out = mixed(first) + panel * panel_outputs, stride = mixed_stride_](int row, int v) {
      return out + row * stride + v * lanes;
    };
    Vector sums[rows][panel_vectors] = {};
    if (!is_whole && from > first_)
      for_each_sum<rows>([&](int row, int v) { sums[row][v] = load<Vector>(place(row, v)); });

    for (int at = max(from, first_ / page_size * page_size); at < min(end_, from + stretch);
         at += page_size) {
      const auto values = ahead.reader(layout, values_at(at, panel * layout.panel_bytes()));
      const auto weights = [top = desk_.scores[first] + (at - start_) / per_word<Cache>](int row) {
        return top + row * Desk::row_size;
      };
      if (!is_paired<Cache, rows>(tile_.values) || !is_whole_page(at)) {
        add_products(sums, max(first_ - at, 0) / per_word<Cache>,
                     parts_needed(min(end_ - at, page_size), per_word<Cache>), values, weights);
      } else if constexpr (can_pair<Cache>) {
        add_paired_products(sums, page_words, values, weights);
        for_each_sum<rows>(
            [&](int row, int v) { sums[row][v] = as<I32>(as<U32>(sums[row][v]) + starts[v]); });
      }
    }

    if (!is_whole && from + stretch < end_)
      return for_each_sum<rows>([&](int row, int v) { store(place(row, v), sums[row][v]); });
    if constexpr (can_pair<Cache>) {
      if (is_paired<Cache, rows>(tile_.values))
        for_each_sum<rows>([&](int row, int v) {
          sums[row][v] = as<I32>(as<U32>(sums[row][v]) - desk_.weight_terms[first + row]);
        });
    }
    const float* scales = desk_.weight_scales + first;
    for_each_sum<rows>([&](int row, int v) {
      store(place(row, v), __builtin_convertvector(sums[row][v], F32) * scales[row]);
    });
  }

  const QueryTile& tile_;
  bool pairs_;
  Desk& desk_;
  float* queries_;
  ptrdiff_t query_stride_;
  float* mixed_;
  ptrdiff_t mixed_stride_;
  size_t value_scales_at_ = 0;  // In a page.

  // Where the current segment starts, and the part of it that any query sees.
  int start_ = 0;
  int first_ = 0;
  int end_ = 0;
};

template <bool may_pair>
void attend_to_segments(const QueryTile& tile, int first, int end, Partial* partials, std::byte* scratch) {
  for (int row = 0; row < tile.count; ++row) {
    prefetch(reinterpret_cast<const std::byte*>(tile.queries[row].values), tile.keys.size * sizeof(float));
    prefetch(reinterpret_cast<const std::byte*>(partials[row].mixed), tile.values.size * sizeof(float));
  }
  TileAttention attention(tile, scratch, may_pair);
  for (int segment = first; segment < end; ++segment) attention.add_segment(segment, partials);
}

template <template <class> class Layout>
CacheKernels cache_kernels(plan::CacheType type) {
  return with_cache(type, []<class Cache>(Cache) -> CacheKernels {
    const auto page_bytes = [](int size) { return Layout<Cache>(size).bytes(); };
    if constexpr (has_nibbles<Cache>) {
      return {page_bytes, store_nibbles<Layout<Cache>>};
    } else {
      return {page_bytes, store_slot<Layout<Cache>>};
    }
  });
}

size_t attention_scratch_bytes(int key_size, int value_size) {
  return sizeof(Desk) + sizeof(float) * max_queries * (padded(key_size) + padded(value_size));
}

}  // namespace

AttentionKernels attention_kernels() {
  return {cache_kernels<KeyLayout>, cache_kernels<ValueLayout>, attention_scratch_bytes,
          attend_to_segments<false>, merge_partial};
}

AttentionKernels paired_attention_kernels() {
  AttentionKernels kernels = attention_kernels();
  kernels.attend = attend_to_segments<true>;
  return kernels;
}

}  // namespace norma::cpu::NORMA_ISA
