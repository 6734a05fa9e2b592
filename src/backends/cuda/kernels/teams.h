#pragma once

// Threads that work on a row together.

#include <cmath>
#include <utility>

#include "backends/cuda/kernels.h"
#include NORMA_INTRINSICS_HEADER

namespace norma::cuda {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float lowest_float = std::numeric_limits<float>::lowest();

NORMA_DEVICE int lane() { return thread() % warp_size; }
NORMA_DEVICE int warp() { return thread() / warp_size; }
NORMA_DEVICE int warps() { return threads() / warp_size; }

template <class T>
NORMA_DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
NORMA_DEVICE T greater(T a, T b) {
  return b > a ? b : a;
}

template <class T>
NORMA_DEVICE T* as(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

template <class T>
NORMA_DEVICE const T* as(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

/// std::visit for the device. A missing case does not compile.
template <size_t index = 0, class Variant, class Body>
NORMA_DEVICE auto dispatch(const Variant& variant, Body body) {
  if constexpr (index + 1 < std::variant_size_v<Variant>) {
    if (variant.index() != index) return dispatch<index + 1>(variant, body);
  }
  return body(*std::get_if<index>(&variant));
}

/// What one instruction loads or stores.
template <class T, int count>
struct alignas(sizeof(T) * count) Vector {
  T values[count];

  NORMA_DEVICE T& operator[](int index) { return values[index]; }
  NORMA_DEVICE const T& operator[](int index) const { return values[index]; }
};

using Quad = Vector<float, 4>;
using Words = Vector<uint32_t, 4>;

NORMA_DEVICE bool is_whole_quad(const float* row, int at, int size) {
  return at + 4 <= size && reinterpret_cast<uintptr_t>(row + at) % sizeof(Quad) == 0;
}

/// With zeros past the end of the row.
NORMA_DEVICE Quad load_quad(const float* row, int at, int size) {
  if (is_whole_quad(row, at, size)) return load(reinterpret_cast<const Quad*>(row + at));
  Quad quad{};
  NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
    if (at + i < size) quad[i] = load(row + at + i);
  }
  return quad;
}

NORMA_DEVICE void store_quad(float* row, int at, int size, Quad quad) {
  if (is_whole_quad(row, at, size)) return store(reinterpret_cast<Quad*>(row + at), quad);
  NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
    if (at + i < size) store(row + at + i, quad[i]);
  }
}

/// The largest of `largest` and the bits of each magnitude. They order as integers, with NaN last.
NORMA_DEVICE uint32_t largest_bits(uint32_t largest, Quad quad) {
  NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) largest = greater(largest, bits_of(quad[i]) & 0x7FFFFFFF);
  return largest;
}

/// Combines the values of each `width` neighbouring lanes, and gives all of them the same result.
template <int width = warp_size, class T, class Combine>
NORMA_DEVICE T across_lanes(T value, Combine combine) {
  NORMA_DEVICE_UNROLL for (int mask = 1; mask < width; mask *= 2) value =
      combine(value, shuffle_xor(value, mask));
  return value;
}

template <int width = warp_size, class T>
NORMA_DEVICE T sum_of_lanes(T value) {
  return across_lanes<width>(value, [](T a, T b) { return a + b; });
}

template <int width = warp_size, class T>
NORMA_DEVICE T top_of_lanes(T value) {
  return across_lanes<width>(value, [](T a, T b) { return greater(a, b); });
}

/// A warp, or a whole block.
struct Team {
  int rank;
  int size;

  NORMA_DEVICE static Team of_warp() { return {lane(), warp_size}; }
  NORMA_DEVICE static Team of_block() { return {thread(), threads()}; }

  template <class T, class Combine>
  NORMA_DEVICE T reduce(T value, Combine combine) const {
    value = across_lanes(value, combine);
    if (size == warp_size) return value;
    T* of_warps = as<T>(shared_memory());
    if (lane() == 0) store(of_warps + warp(), value);
    sync_block();
    value = load(of_warps);
    NORMA_DEVICE_UNROLL for (int other = 1; other < max_warps; ++other) {
      if (other < warps()) value = combine(value, load(of_warps + other));
    }
    sync_block();
    return value;
  }

  template <class T>
  NORMA_DEVICE T sum(T value) const {
    return reduce(value, [](T a, T b) { return a + b; });
  }

  template <class T>
  NORMA_DEVICE T top(T value) const {
    return reduce(value, [](T a, T b) { return greater(a, b); });
  }

  /// Calls `use(at, read(at))` for each multiple of `step` below `end`. A thread makes several reads before
  /// it uses one, so that they are in flight together.
  template <int step, int ahead = 4, class Read, class Use>
  NORMA_DEVICE void sweep(int end, Read read, Use use) const {
    const int stride = step * size;
    for (int first = step * rank; first < end; first += ahead * stride) {
      decltype(read(0)) values[ahead] = {};
      NORMA_DEVICE_UNROLL for (int i = 0; i < ahead; ++i) {
        if (first + i * stride < end) values[i] = read(first + i * stride);
      }
      NORMA_DEVICE_UNROLL for (int i = 0; i < ahead; ++i) {
        if (first + i * stride < end) use(first + i * stride, values[i]);
      }
    }
  }
};

/// Calls `work(team, i)` for each i below `count`: with the block if there is one, and otherwise with warps.
template <class Work>
NORMA_DEVICE void share_out(int count, Work work) {
  const Team team = count == 1 ? Team::of_block() : Team::of_warp();
  for (int i = count == 1 ? 0 : warp(); i < count; i += warps()) work(team, i);
}

}  // namespace norma::cuda
