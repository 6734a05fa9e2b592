#pragma once

// How one head's keys and values lie in a page. Both are panels, so attention is two matrix products: keys
// have a lane for each position, and values a lane for each dimension.

#include <type_traits>

#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/rounding.h"
#include "quant/blocks.h"

namespace norma::cpu::NORMA_ISA {

using plan::page_size;

struct FloatCache {
  using Element = float;  // As multiplied.
  using Stored = float;
  using Vector = F32;
  static constexpr bool scaled = false;
};

/// 16-bit integers with a scale for each vector. They multiply faster than floats, are finer than halves, and
/// have the range of their scale.
struct IntegerCache {
  using Element = int16_t;
  using Stored = int16_t;
  using Vector = I32;
  static constexpr bool scaled = true;

  /// A query's or key's largest element, and its length. By Cauchy's inequality a score then fits in 31 bits.
  /// Two elements can be added, as can a weight and a value.
  static constexpr float element_limit = INT16_MAX / 2;
  static constexpr float length_limit = 46000;

  /// A value's magnitude, and the sum of a segment's weights. Their product fits in 31 bits.
  static constexpr int value_limit = 127 * 129;
  static constexpr float weights_limit = 130000;
};

/// The same integers, each rounded to a byte times a factor that at most 32 of them share.
struct ByteCache : IntegerCache {
  using Stored = int8_t;
  static constexpr float element_limit = 127 * 258;
  static constexpr float length_limit = 44000;  // The second rounding can add 3%.
};

/// The same with IQ4_NL's levels for bytes, two to a byte. A head is first rotated, as nibbles.h explains.
struct NibbleCache : ByteCache {
  static constexpr float length_limit = 36000;  // At worst, the levels add 60%.

  /// A copy, as kernels may share no symbol with other code.
  struct Levels {
    int8_t values[16];
  };
  static constexpr Levels levels = __builtin_bit_cast(Levels, quant::iq4_levels);
};

template <class Cache>
constexpr bool has_nibbles = std::is_same_v<Cache, NibbleCache>;

template <class Cache>
constexpr bool has_factors = sizeof(typename Cache::Stored) == 1;

/// The elements that share a lane.
template <class Cache>
constexpr int per_word = 4 / sizeof(typename Cache::Element);

/// The unit of a query's or key's integers.
template <class Cache>
NORMA_INLINE float step_for_scores(const float* x, int size) {
  if constexpr (Cache::scaled) {
    const float largest = largest_magnitude(x, size);
    const float inverse = largest > 0x1p-126f ? 1 / largest : 0;
    F32 squares{};
    for_each_vector(size, [&](auto at) { squares = fma(at(x) * inverse, at(x) * inverse, squares); });
    return largest *
           max(__builtin_sqrtf(sum_of_lanes(squares)) / Cache::length_limit, 1 / Cache::element_limit);
  }
  return 1;
}

/// Writes a query as whole words, and returns its scale.
template <class Cache>
NORMA_INLINE float encode_query(const float* x, int size, float* words) {
  const float step = step_for_scores<Cache>(x, size);
  if constexpr (Cache::scaled) {
    round_to_words(x, size, step, reinterpret_cast<int16_t*>(words));
  } else {
    __builtin_memcpy(words, x, size * sizeof(float));
  }
  return step;
}

/// A page is `panels` panels, then a scale for each position. A panel is `words` rows, then any factors.
/// Nibbles pair two words of a key, or two vectors of a value, so that no byte belongs to two positions.
template <class C, int words_in_row = 1, int vectors_in_row = panel_vectors>
struct PageLayout {
  using Cache = C;
  using Stored = typename Cache::Stored;
  static constexpr size_t lane_bytes = per_word<Cache> * sizeof(Stored);
  static constexpr int row_outputs = vectors_in_row * lanes;
  static constexpr size_t row_bytes = lane_bytes * row_outputs;
  static constexpr size_t word_bytes = row_bytes / words_in_row;

  int panels;
  int words;
  size_t factor_bytes;

  size_t factors_at() const { return parts_needed(words, words_in_row) * row_bytes; }
  size_t panel_bytes() const { return factors_at() + (has_factors<Cache> ? factor_bytes : 0); }
  size_t scales_at() const { return panels * panel_bytes(); }
  size_t bytes() const { return scales_at() + page_size * sizeof(float); }

  /// Where element `index` of the dimension that is summed over lies, for an output.
  size_t offset(size_t output, size_t index) const {
    return output / panel_outputs * panel_bytes() + index / per_word<Cache> / words_in_row * row_bytes +
           output % row_outputs * lane_bytes + index % per_word<Cache> * sizeof(Stored);
  }

  typename Cache::Vector read(const std::byte* panel, size_t word, int v, auto factors) const {
    const std::byte* from = panel + word / words_in_row * row_bytes + v % vectors_in_row * lanes * lane_bytes;
    if constexpr (has_nibbles<Cache>) {
      const bool is_high = words_in_row > 1 ? word % 2 == 1 : v == 1;
      const I16 indices = (is_high ? load_i8(from) << 4 : load_i8(from) << 8) & 0x0F00;
      return as<I32>((as<I16>(look_up(Cache::levels.values, as<U32>(indices))) >> 8) *
                     as<I16>(factors(panel + factors_at())));
    } else if constexpr (has_factors<Cache>) {
      return as<I32>(load_i8(from) * as<I16>(factors(panel + factors_at())));
    } else {
      return load<typename Cache::Vector>(from);
    }
  }
};

/// Each run of `group` elements of a key has a factor, which beside bytes is stored twice to fill its lane.
template <class Cache>
struct KeyLayout : PageLayout<Cache, has_nibbles<Cache> ? 2 : 1> {
  using Factor = std::conditional_t<has_nibbles<Cache>, uint16_t, uint32_t>;
  static constexpr int highest_factor = static_cast<int>(ByteCache::element_limit) / 127;
  static constexpr int nibbles_apart = 2;  // Elements that share a byte.
  static constexpr int group = 32;
  static constexpr size_t factor_row_bytes = sizeof(Factor) * panel_outputs;

  explicit KeyLayout(int size)
      : KeyLayout::PageLayout{page_size / panel_outputs, parts_needed(size, per_word<Cache>),
                              parts_needed(size, group) * factor_row_bytes} {}

  static float step(const float* x, int size) { return step_for_scores<Cache>(x, size); }
  size_t element_at(int slot, int i) const { return this->offset(slot, i); }

  size_t factor_at(size_t slot, size_t i) const {
    return slot / panel_outputs * this->panel_bytes() + this->factors_at() + i / group * factor_row_bytes +
           slot % panel_outputs * sizeof(Factor);
  }

  auto operator()(const std::byte* panel, size_t word, int v) const {
    return this->read(panel, word, v, [=](const std::byte* factors) {
      const std::byte* from = factors + word / (group / 2) * factor_row_bytes + v * lanes * sizeof(Factor);
      if constexpr (has_nibbles<Cache>) return as<I32>(load_u16(from) | load_u16(from) << 16);
      return load<I32>(from);
    });
  }
};

/// A value has a factor in each panel.
template <class Cache>
struct ValueLayout : PageLayout<Cache, 1, has_nibbles<Cache> ? 1 : panel_vectors> {
  using Factor = uint16_t;
  static constexpr int highest_factor = IntegerCache::value_limit / 127;
  static constexpr int nibbles_apart = lanes;
  static constexpr int group = panel_outputs;

  explicit ValueLayout(int size)
      : ValueLayout::PageLayout{parts_needed(size, panel_outputs), page_size / per_word<Cache>,
                                page_size * sizeof(Factor)} {}

  static float step(const float* x, int size) {
    return Cache::scaled ? largest_magnitude(x, size) / IntegerCache::value_limit : 1;
  }
  size_t element_at(int slot, int i) const { return this->offset(i, slot); }
  size_t factor_at(size_t slot, size_t i) const {
    return i / group * this->panel_bytes() + this->factors_at() + slot * sizeof(Factor);
  }

  auto operator()(const std::byte* panel, size_t word, int v) const {
    return this->read(panel, word, v,
                      [=](const std::byte* factors) { return broadcast(factors + 4 * word); });
  }
};

/// `Layout` is a KeyLayout or a ValueLayout.
template <class Layout>
[[gnu::flatten]] void store_slot(const float* x, int size, std::byte* page, int slot) {
  using Cache = typename Layout::Cache;
  const Layout layout(size);
  const float step = Layout::step(x, size);
  store(page + layout.scales_at() + slot * sizeof(float), step);
  for (int first = 0; first < size; first += Layout::group) {
    const int count = min(Layout::group, size - first);
    typename Cache::Element elements[Layout::group];
    uint32_t factor = 1;
    if constexpr (has_factors<Cache>) {
      const float steps = step > 0x1p-126f ? largest_magnitude(x + first, count) / step : 0;
      factor = steps > 1 ? static_cast<uint32_t>((steps - 0.25f) / 127) + 1 : 1;
      store(page + layout.factor_at(slot, first), static_cast<typename Layout::Factor>(factor * 0x00010001));
    }
    if constexpr (Cache::scaled) {
      round_to_words(x + first, count, step * static_cast<float>(factor), elements);
    } else {
      __builtin_memcpy(elements, x + first, count * sizeof(float));
    }
    std::byte* to = page + layout.element_at(slot, first);
    const auto put = [&](int i) {
      store(to + layout.element_at(0, i), static_cast<typename Cache::Stored>(elements[i]));
    };
    if (count == Layout::group) {
      _Pragma("GCC unroll 32") for (int i = 0; i < Layout::group; ++i) put(i);
    } else {
      for (int i = 0; i < count; ++i) put(i);
    }
  }
}

/// For the types whose keys can be chosen among.
NORMA_INLINE decltype(auto) with_fine_cache(plan::CacheType type, auto body) {
  switch (type) {
    case plan::CacheType::F16:
      return body(IntegerCache{});
    case plan::CacheType::F32:
      return body(FloatCache{});
    case plan::CacheType::Q8_0:
      return body(ByteCache{});
    case plan::CacheType::Q4_0:  // plan::cache_form() sees to it.
      break;
  }
  __builtin_unreachable();
}

NORMA_INLINE decltype(auto) with_cache(plan::CacheType type, auto body) {
  if (type == plan::CacheType::Q4_0) return body(NibbleCache{});
  return with_fine_cache(type, body);
}

}  // namespace norma::cpu::NORMA_ISA
