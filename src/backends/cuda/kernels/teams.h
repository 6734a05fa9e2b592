#pragma once

// Threads that work on a row together.

#include <cmath>
#include <utility>

#include "backends/cuda/kernels.h"
#include NORMA_INTRINSICS_HEADER

namespace norma::cuda {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr uint32_t nan_bits = 0x7FC00000;
constexpr float lowest_float = std::numeric_limits<float>::lowest();

NORMA_DEVICE int lane() { return thread() % warp_size; }
NORMA_DEVICE int warp() { return thread() / warp_size; }
NORMA_DEVICE int warps() { return threads() / warp_size; }

/// How a kernel starts unless it has a reason to hold the next one back.
NORMA_DEVICE void take_turn() {
  let_next_start();
  await_turn();
}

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

/// Goes round buffers that each have a signal.
struct Ring {
  int slots;
  int slot = 0;
  int parity = 0;

  NORMA_DEVICE void advance() {
    if (++slot < slots) return;
    slot = 0;
    parity ^= 1;
  }
};

/// Threads that share a loop. Those of a warp or a block can also combine their values.
struct Team {
  int rank;
  int size;

  NORMA_DEVICE static Team of_warp() { return {lane(), warp_size}; }
  NORMA_DEVICE static Team of_block() { return {thread(), threads()}; }

  /// For loops over the quads of a row, in a block with threads_for() it. Threads that are missing would have
  /// none.
  NORMA_DEVICE static Team of_quads() { return {thread(), max_threads}; }

  /// 0 must change no result.
  template <class T, class InWarp, class AmongWarps>
  NORMA_DEVICE T reduce(T value, InWarp in_warp, AmongWarps among_warps) const {
    value = in_warp(value);
    if (size == warp_size) return value;
    T* of_warps = as<T>(shared_memory());
    if (lane() == 0) store(of_warps + warp(), value);
    sync_block();
    value = lane() % max_warps < warps() ? load(of_warps + lane() % max_warps) : 0;
    sync_block();
    return among_warps(value);
  }

  template <class T>
  NORMA_DEVICE T sum(T value) const {
    return reduce(
        value, [](T own) { return sum_of_lanes(own); }, [](T own) { return sum_of_lanes<max_warps>(own); });
  }

  NORMA_DEVICE uint32_t top(uint32_t value) const {
    const auto top = [](uint32_t own) { return top_of_warp(own); };
    return reduce(value, top, top);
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

}  // namespace norma::cuda
