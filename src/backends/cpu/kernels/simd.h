#pragma once

// The instruction set that this file is being compiled for, and helpers that are the same on all.

#include <utility>

#include NORMA_SIMD_HEADER

namespace norma::cpu::NORMA_ISA {

constexpr float infinity = __builtin_inff();

template <class T>
NORMA_INLINE constexpr T min(T a, T b) {
  return a < b ? a : b;
}

/// `b` if either is NaN, as for min().
template <class T>
NORMA_INLINE constexpr T max(T a, T b) {
  return a > b ? a : b;
}

constexpr int parts_needed(int size, int part) { return (size + part - 1) / part; }

/// 0, 1, 2...
NORMA_INLINE I32 lane_numbers() {
  return []<int... lane>(std::integer_sequence<int, lane...>) {
    return I32{lane...};
  }(std::make_integer_sequence<int, lanes>{});
}

/// Lane i takes the value of lane i ^ distance.
template <int distance, class Vector>
NORMA_INLINE Vector swap_lanes(Vector v) {
  return [v]<int... lane>(std::integer_sequence<int, lane...>) {
    return __builtin_shufflevector(v, v, (lane ^ distance)...);
  }(std::make_integer_sequence<int, lanes>{});
}

template <int distance = lanes / 2, class Vector>
NORMA_INLINE auto fold_lanes(Vector v, auto combine) {
  if constexpr (distance == 0) {
    return +v[0];
  } else {
    return fold_lanes<distance / 2>(combine(v, swap_lanes<distance>(v)), combine);
  }
}

NORMA_INLINE auto sum_of_lanes(auto v) {
  return fold_lanes(v, [](auto a, auto b) { return a + b; });
}

NORMA_INLINE auto max_of_lanes(auto v) {
  return fold_lanes(v, [](auto a, auto b) { return max(a, b); });
}

/// Each round takes lanes in turns from two vectors that lie half the square apart.
template <class Vector, int size>
NORMA_INLINE void transpose(Vector (&square)[size]) {
  const auto round = [&]<int... lane>(std::integer_sequence<int, lane...>) {
    const Vector from[] = {square[lane]...};
    NORMA_UNROLL for (int i = 0; i < size / 2; ++i) {
      const Vector a = from[i];
      const Vector b = from[i + size / 2];
      square[2 * i] = __builtin_shufflevector(a, b, (lane / 2 + lane % 2 * size)...);
      square[2 * i + 1] = __builtin_shufflevector(a, b, (size / 2 + lane / 2 + lane % 2 * size)...);
    }
  };
  NORMA_UNROLL for (int done = 1; done < size; done *= 2) round(std::make_integer_sequence<int, size>{});
}

/// Combines each `run` neighbouring lanes of an array of vectors into one lane of `out`.
template <int run, int count, class T, int size>
NORMA_INLINE void fold_runs(const I32 (&vectors)[count], auto combine, T (&out)[size]) {
  if constexpr (run == 1) {
    static_assert(sizeof(T) == 4 && sizeof out <= sizeof vectors);
    __builtin_memcpy(out, vectors, sizeof out);
  } else {
    I32 halved[parts_needed(count, 2)];
    NORMA_UNROLL for (int i = 0; i < count; i += 2) {
      const I32 a = vectors[i];
      const I32 b = vectors[min(i + 1, count - 1)];
      halved[i / 2] = [&]<int... lane>(std::integer_sequence<int, lane...>) {
        return combine(__builtin_shufflevector(a, b, (2 * lane)...),
                       __builtin_shufflevector(a, b, (2 * lane + 1)...));
      }(std::make_integer_sequence<int, lanes>{});
    }
    fold_runs<run / 2>(halved, combine, out);
  }
}

NORMA_INLINE float square_root(float x) { return __builtin_sqrtf(x); }

/// Magnitudes that order as integers, with NaN above all, so that a maximum cannot lose one.
NORMA_INLINE I32 magnitude_bits(F32 x) { return as<I32>(x) & 0x7FFFFFFF; }

/// Reads and writes whole vectors of an array.
struct Whole {
  int at;

  F32 operator()(const float* array) const { return load<F32>(array + at); }
  void put(float* array, F32 value) const { store(array + at, value); }
};

/// Reads and writes the end of an array. Lanes past it read as 0.
struct Tail {
  int at;
  int count;

  F32 operator()(const float* array) const {
    F32 value{};
    for (int i = 0; i < count; ++i) value[i] = array[at + i];
    return value;
  }

  void put(float* array, F32 value) const {
    for (int i = 0; i < count; ++i) array[at + i] = value[i];
  }
};

/// Calls `body` with a Whole or a Tail for each vector of an array, so that both get the same arithmetic.
NORMA_INLINE void for_each_vector(int size, auto body) {
  int at = 0;
  for (; at + lanes <= size; at += lanes) body(Whole{at});
  if (at < size) body(Tail{at, size - at});
}

/// Calls `body(at, first, second)` with each two vectors of an array. Past its end they are 0.
NORMA_INLINE void for_each_two_vectors(const float* x, int size, auto body) {
  int at = 0;
  for (; at + 2 * lanes <= size; at += 2 * lanes) body(at, load<F32>(x + at), load<F32>(x + at + lanes));
  if (at < size) body(at, Tail{at, min(size - at, lanes)}(x), Tail{at + lanes, size - at - lanes}(x));
}

/// Calls `body.template operator()<count>()` for a count from 1 to `most`.
template <int most>
void with_constant(int count, auto body) {
  if constexpr (most > 1) {
    if (count < most) return with_constant<most - 1>(count, body);
  }
  body.template operator()<most>();
}

/// Covers `count` rows with tiles of nearly equal height, calling `body.template operator()<height>(first)`.
template <int most>
void for_each_tile(int count, auto body) {
  for (int first = 0; first < count;) {
    const int left = count - first;
    const int height = left > most && left < 2 * most ? (left + 1) / 2 : min(left, most);
    with_constant<most>(height, [&]<int rows> { body.template operator()<rows>(first); });
    first += height;
  }
}

constexpr int cache_line = 64;

NORMA_INLINE void prefetch(const std::byte* line) {
  __builtin_prefetch(line);
  asm volatile("");  // g++ drops a loop or a function that does nothing but prefetch.
}

/// Into the second-level cache.
NORMA_INLINE void prefetch_far(const std::byte* line) {
  __builtin_prefetch(line, 0, 2);
  asm volatile("");
}

NORMA_INLINE void prefetch(const std::byte* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += cache_line) prefetch(from + at);
}

#ifndef NORMA_HAS_REGISTER_TABLES
/// The largest table in which look_up_words() is faster than scalar loads.
constexpr int register_table_size = 0;

/// table[i] for each i, which is below `size`.
template <int size>
U16 look_up_words(const uint16_t* table, U16 indices);
#endif

#ifndef NORMA_HAS_PAIRED_DOTS
NORMA_INLINE void dot_pairs_twice(I32 (&sums)[2], const I32 (&a)[2], const I32 (&b)[2]) {
  NORMA_UNROLL for (int v = 0; v < 2; ++v) sums[v] = pinned(dot_pairs(sums[v], a[v], b[v]));
}

NORMA_INLINE void dot_quads_twice(I32 (&sums)[2], const U32 (&codes)[2], I32 x) {
  NORMA_UNROLL for (int v = 0; v < 2; ++v) sums[v] = pinned(dot_quads(sums[v], codes[v], x));
}
#endif

}  // namespace norma::cpu::NORMA_ISA
