#pragma once

// How one head's keys and values lie in a page. Both are panels, so attention is two matrix products: keys
// have a lane for each position, and values a lane for each dimension.

#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/rounding.h"

namespace norma::cpu::NORMA_ISA {

using plan::page_size;

struct FloatCache {
  using Element = float;
  using Vector = F32;
  static constexpr bool scaled = false;
};

/// 16-bit integers with a scale for each vector. They multiply twice as fast as floats, are finer than
/// halves, and have the range of their scale.
struct IntegerCache {
  using Element = int16_t;
  using Vector = I32;
  static constexpr bool scaled = true;

  /// A query's or key's length. Its square fits in 31 bits, so by Cauchy's inequality a score does.
  static constexpr float length_limit = 46000;

  /// A value's magnitude, and the sum of a segment's weights. Their product fits in 31 bits.
  static constexpr int value_limit = 16383;
  static constexpr float weights_limit = 130000;
};

/// The elements that share a lane.
template <class Cache>
constexpr int per_word = 4 / sizeof(typename Cache::Element);

constexpr size_t word_row_bytes = 4 * panel_rows;

/// Calls `put(i, element)` for each element of `x` in units of `step`.
NORMA_INLINE void for_each_rounded(const float* x, int size, float step, auto put) {
  for (int first = 0; first < size; first += chunk_size) {
    int32_t rounded[chunk_size];
    const int count = min(chunk_size, size - first);
    round_in_steps(x + first, count, step, rounded);
    for (int i = 0; i < count; ++i) put(first + i, static_cast<int16_t>(rounded[i]));
  }
}

/// Calls `put(i, element)` for each element of a query or key, up to a whole word. Returns their scale.
template <class Cache>
NORMA_INLINE float encode_for_scores(const float* x, int size, auto put) {
  if constexpr (Cache::scaled) {
    const float largest = largest_magnitude(x, size);
    const float inverse = largest > 0x1p-126f ? 1 / largest : 0;
    F32 squares{};
    for_each_vector(size, [&](auto at) { squares = fma(at(x) * inverse, at(x) * inverse, squares); });
    const float step =
        largest * max(__builtin_sqrtf(sum_of_lanes(squares)) / Cache::length_limit, 1.0f / INT16_MAX);
    for_each_rounded(x, size, step, put);
    if (size % 2 != 0) put(size, int16_t{0});
    return step;
  } else {
    for (int i = 0; i < size; ++i) put(i, x[i]);
    return 1;
  }
}

/// A page is `panels` panels of `words` words each, then a scale for each position.
template <class Cache>
struct PageLayout {
  using Element = typename Cache::Element;

  int panels;
  int words;

  size_t panel_bytes() const { return words * word_row_bytes; }
  size_t scales_at() const { return panels * panel_bytes(); }
  size_t bytes() const { return scales_at() + page_size * sizeof(float); }

  /// Where element `index` of the dimension that is summed over lies, for an output.
  size_t offset(size_t output, size_t index) const {
    return output / panel_rows * panel_bytes() + index / per_word<Cache> * word_row_bytes +
           output % panel_rows * 4 + index % per_word<Cache> * sizeof(Element);
  }
};

template <class Cache>
PageLayout<Cache> key_layout(int size) {
  return {page_size / panel_rows, parts_needed(size, per_word<Cache>)};
}

template <class Cache>
PageLayout<Cache> value_layout(int size) {
  return {parts_needed(size, panel_rows), page_size / per_word<Cache>};
}

template <class Cache>
void store_key(const float* x, int size, std::byte* page, int slot) {
  const auto layout = key_layout<Cache>(size);
  const auto put = [=](int i, typename Cache::Element element) {
    store(page + layout.offset(slot, i), element);
  };
  store(page + layout.scales_at() + slot * sizeof(float), encode_for_scores<Cache>(x, size, put));
}

template <class Cache>
void store_value(const float* x, int size, std::byte* page, int slot) {
  const auto layout = value_layout<Cache>(size);
  const auto put = [=](int i, typename Cache::Element element) {
    store(page + layout.offset(i, slot), element);
  };
  if constexpr (Cache::scaled) {
    const float step = largest_magnitude(x, size) / Cache::value_limit;
    for_each_rounded(x, size, step, put);
    store(page + layout.scales_at() + slot * sizeof(float), step);
  } else {
    for (int i = 0; i < size; ++i) put(i, x[i]);
  }
}

NORMA_INLINE decltype(auto) with_cache(plan::CacheType type, auto body) {
  switch (type) {
    case plan::CacheType::F16:
      return body(IntegerCache{});
    case plan::CacheType::F32:
      return body(FloatCache{});
  }
  __builtin_unreachable();
}

}  // namespace norma::cpu::NORMA_ISA
