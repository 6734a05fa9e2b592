#pragma once

// Keys and values in 4 bits. A few channels of a head are far larger than the others, and would take all the
// levels. So a head is first rotated, which spreads them evenly. A query is rotated alike, which keeps its
// scores, and the mixed values are rotated back.

#include "backends/cpu/kernels/cache.h"
#include "plan/kernel_terms.h"

namespace norma::cpu::NORMA_ISA {

template <int distance = 1>
NORMA_INLINE F32 rotated_in_lanes(F32 x, int block) {
  if constexpr (distance < lanes) {
    if (distance < block)
      return rotated_in_lanes<2 * distance>(
          swap_lanes<distance>(x) + ((lane_numbers() & distance) != 0 ? -x : x), block);
  }
  return x;
}

/// The Hadamard transform, which is its own inverse, of the first `size` elements of a head. It works on
/// blocks of the largest power of two that divides the head. `out` may be `x`.
[[gnu::flatten]] inline void rotate_head(const float* x, int size, int head_size, float* out) {
  const int block = head_size & -head_size;
  const float gain = 1 / square_root(static_cast<float>(block));
  for_each_vector(size, [=](auto at) { at.put(out, rotated_in_lanes(at(x) * gain, block)); });
  for (int distance = lanes; distance < block; distance *= 2) {
    for (int at = 0; at < size; at += lanes) {
      if ((at & distance) != 0) continue;
      const F32 a = load<F32>(out + at);
      const F32 b = load<F32>(out + at + distance);
      store(out + at, a + b);
      store(out + at + distance, a - b);
    }
  }
}

/// A group of elements as an integer factor times NibbleCache::levels.values.
template <int size>
struct NibbleGroup {
  int factor = 0;
  int32_t indices[size] = {};

  /// Tries a few factors around the one that puts the largest magnitude at the lowest level.
  NibbleGroup(const float (&x)[size], int highest_factor) {
    F32 above{};
    F32 below{};
    NORMA_UNROLL for (int at = 0; at < size; at += lanes) {
      above = max(load<F32>(x + at), above);
      below = max(-load<F32>(x + at), below);
    }
    const float top = max_of_lanes(above);
    const float bottom = max_of_lanes(below);
    const float fitting = (top > bottom ? -top : bottom) / 127;
    float least_error = infinity;
    for (const float share : {1.0f, 0.93f, 1.07f, 0.86f, -1.05f}) {
      const float magnitude = min(__builtin_fabsf(fitting * share), static_cast<float>(highest_factor));
      const int tried = max<int>(round_to_int(splat(magnitude))[0], 1) * (fitting * share < 0 ? -1 : 1);
      I32 found[size / lanes];
      const float error = round_by(static_cast<float>(tried), x, found);
      if (!(error < least_error)) continue;
      least_error = error;
      factor = tried;
      __builtin_memcpy(indices, found, sizeof indices);
    }
  }

 private:
  /// Returns the squared error.
  static float round_by(float factor, const float (&x)[size], I32 (&indices)[size / lanes]) {
    F32 errors{};
    NORMA_UNROLL for (int v = 0; v < size / lanes; ++v) {
      const F32 wanted = load<F32>(x + v * lanes) * (1 / factor);
      I32 index{};
      NORMA_UNROLL for (int i = 0; i < 15; ++i) index -=
          wanted > 0.5f * (NibbleCache::levels.values[i] + NibbleCache::levels.values[i + 1]);
      const F32 error =
          wanted - to_float(signed_byte_of(look_up(NibbleCache::levels.values, as<U32>(index)), 0));
      errors = fma(error, error, errors);
      indices[v] = index;
    }
    return sum_of_lanes(errors) * factor * factor;
  }
};

/// As store_slot().
template <class Layout>
[[gnu::flatten]] void store_nibbles(const float* x, int size, std::byte* page, int slot) {
  const Layout layout(size);
  float rotated[plan::max_nibble_head];
  rotate_head(x, size, size, rotated);
  const float step = Layout::step(rotated, size);
  store(page + layout.scales_at() + slot * sizeof(float), step);
  for (int first = 0; first < size; first += Layout::group) {
    const int count = min(Layout::group, size - first);
    float elements[Layout::group] = {};
    for_each_vector(count, [&](auto at) { at.put(elements, at(rotated + first) * inverse_of_step(step)); });
    const NibbleGroup group(elements, Layout::highest_factor);
    store(page + layout.factor_at(slot, first), static_cast<int16_t>(group.factor));
    std::byte* to = page + layout.element_at(slot, first);
    for (int i = 0; i < count; ++i) {
      if ((i & Layout::nibbles_apart) != 0) continue;
      to[layout.element_at(0, i)] =
          static_cast<std::byte>(group.indices[i] | group.indices[i + Layout::nibbles_apart] << 4);
    }
  }
}

}  // namespace norma::cpu::NORMA_ISA
