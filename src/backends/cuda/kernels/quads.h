#pragma once

// Rows of floats, four at a time.

#include "backends/cuda/kernels/teams.h"

namespace norma::cuda {

/// Whether these runs of `size` floats, or nulls, are made of aligned quads.
template <class... Pointers>
NORMA_DEVICE bool are_whole_quads(int size, Pointers... runs) {
  return ((sizeof(float) * size) | ... | reinterpret_cast<uintptr_t>(runs)) % sizeof(Quad) == 0;
}

/// Reads and writes a run by quads, with zeros past its end.
template <bool whole>
struct Quads {
  int size;

  NORMA_DEVICE Quad read(const float* run, int at) const {
    Quad quad{};
    if (whole && at < size) quad = load(reinterpret_cast<const Quad*>(run + at));
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      if (!whole && at + i < size) quad[i] = load(run + at + i);
    }
    return quad;
  }

  /// A null run is all `value`.
  NORMA_DEVICE Quad read_or(float value, const float* run, int at) const {
    Quad quad;
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) quad[i] = at + (whole ? 0 : i) < size ? value : 0;
    if (whole && run != nullptr && at < size) quad = load(reinterpret_cast<const Quad*>(run + at));
    return !whole && run != nullptr ? read(run, at) : quad;
  }

  /// `at` is inside the run.
  NORMA_DEVICE void write(float* run, int at, Quad quad) const {
    if (whole) store(reinterpret_cast<Quad*>(run + at), quad);
    NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) {
      if (!whole && at + i < size) store(run + at + i, quad[i]);
    }
  }
};

/// Calls `body` with Quads that suit all the runs. Few warps are at work on a short step, so each test that
/// leaves their loops shortens it.
template <class Body, class... Pointers>
NORMA_DEVICE void with_quads(int size, Body body, Pointers... runs) {
  are_whole_quads(size, runs...) ? body(Quads<true>{size}) : body(Quads<false>{size});
}

/// The largest of `largest` and the bits of each magnitude. They order as integers, with NaN last.
NORMA_DEVICE uint32_t largest_bits(uint32_t largest, Quad quad) {
  NORMA_DEVICE_UNROLL for (int i = 0; i < 4; ++i) largest = greater(largest, bits_of(quad[i]) & 0x7FFFFFFF);
  return largest;
}

NORMA_DEVICE Vector<uint32_t, 2> to_halves(Quad quad, float factor) {
  return {to_halves(quad[0] * factor, quad[1] * factor), to_halves(quad[2] * factor, quad[3] * factor)};
}

/// What `read(at)` gives a thread of a team, for each multiple of 4 below `end`. The first `count` are read
/// together and kept in registers. If there may be `more`, those are read again for each use.
template <int count, bool more, class Read>
struct Held {
  Team team;
  int end;
  Read read;
  std::invoke_result_t<Read, int> values[count];

  NORMA_DEVICE int place(int i) const { return 4 * team.rank + 4 * i * team.size; }

  template <class Use>
  NORMA_DEVICE void each(Use use) const {
    NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) {
      if (i % 4 == 0 && i > 0 && 4 * i * team.size >= end) return;
      if (place(i) < end) use(place(i), values[i]);
    }
    if constexpr (more) Team{place(count) / 4, team.size}.sweep<4, 2>(end, read, use);
  }

  /// The same with no tests, where `read` gives something harmless past the end.
  template <class Use>
  NORMA_DEVICE void each_and_padding(Use use) const {
    NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) use(place(i), values[i]);
    if constexpr (more) Team{place(count) / 4, team.size}.sweep<4, 2>(end, read, use);
  }

  template <class Map>
  NORMA_DEVICE auto mapped(Map map) const {
    const auto read_mapped = [map, read = read](int at) { return map(at, read(at)); };
    Held<count, more, decltype(read_mapped)> result{team, end, read_mapped, {}};
    NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) result.values[i] = map(place(i), values[i]);
    return result;
  }

  /// Of quads.
  NORMA_DEVICE uint32_t own_largest_bits() const {
    uint32_t largest = 0;
    each_and_padding([&](int, Quad quad) { largest = largest_bits(largest, quad); });
    return largest;
  }
};

/// `read` must be harmless past the end.
template <int count, bool more = true, class Read>
NORMA_DEVICE Held<count, more, Read> hold(Team team, int end, Read read) {
  Held<count, more, Read> held{team, end, read, {}};
  NORMA_DEVICE_UNROLL for (int i = 0; i < count; ++i) held.values[i] = read(held.place(i));
  return held;
}

}  // namespace norma::cuda
