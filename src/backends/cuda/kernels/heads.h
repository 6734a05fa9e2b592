#pragma once

// What is done to each head between its product and attention: a norm, a rotation, and the cache's write. A
// warp takes one head through them all in shared memory, where it is in whole quads with zeros past its end.

#include "backends/cuda/kernels/cache.h"
#include "backends/cuda/kernels/norm.h"

namespace norma::cuda {

/// Each lane keeps to its own quads, except in a rotation.
template <bool usual>
NORMA_DEVICE auto held_head(const float* head, int size) {
  return hold<1, !usual>(Team::of_warp(), size, [=](int at) { return Quads<true>{size}.read(head, at); });
}

NORMA_DEVICE_CALL void normalize_any_head(const plan::NormParts& parts, int first, float* head, int size) {
  const auto x = held_head<false>(head, size);
  const AnyNorm norm(parts, x, size);
  x.each([&](int at, Quad quad) {
    Quads<true>{size}.write(head, at, norm.apply(quad, parameters_at(parts, Quads<false>{size}, first, at)));
  });
}

template <bool usual>
NORMA_DEVICE void normalize_head(const plan::NormParts& parts, int index, float* head, int size) {
  const int first = parts.parameters > size ? index * size : 0;
  if constexpr (usual) {
    const Quads<true> quads{size};
    const auto x = held_head<true>(head, size);
    const FloatNorm norm(parts, x, size);
    if (norm.suits)
      return x.each([&](int at, Quad quad) {
        quads.write(head, at, norm.apply(quad, parameters_at(parts, quads, first, at)));
      });
  }
  normalize_any_head(parts, first, head, size);
}

/// A token's cosines and sines. Each lane keeps its first two.
class HeadRotation {
 public:
  NORMA_DEVICE HeadRotation(const HeadPath& path, const Row& row)
      : path_(path),
        pairs_(path.turns.width / 2),
        turns_(reinterpret_cast<const Turn*>(path.turns.row(row.among_all))),
        kept_{turn_at(lane()), turn_at(lane() + warp_size)} {}

  NORMA_DEVICE void apply(float* head) const {
    if (pairs_ == 0) return;
    const auto rotate = [&](int pair, Turn turn) {
      if (pair >= pairs_) return;
      float* first = head + path_.first_turned + (path_.adjacent ? 2 * pair : pair);
      float* second = first + (path_.adjacent ? 1 : pairs_);
      const float x = load(first);
      const float y = load(second);
      store(first, fmaf(x, turn[0], -y * turn[1]));
      store(second, fmaf(y, turn[0], x * turn[1]));
    };
    sync_warp();
    rotate(lane(), kept_[0]);
    rotate(lane() + warp_size, kept_[1]);
    NORMA_DEVICE_ROLLED for (int pair = lane() + 2 * warp_size; pair < pairs_; pair += warp_size)
        rotate(pair, turn_at(pair));
    sync_warp();
  }

 private:
  using Turn = Vector<float, 2>;

  NORMA_DEVICE Turn turn_at(int pair) const { return pair < pairs_ ? load(turns_ + pair) : Turn{}; }

  const HeadPath& path_;
  int pairs_;
  const Turn* turns_;
  Turn kept_[2];
};

/// `usual` heads are made of at most 32 aligned quads.
template <bool usual>
NORMA_DEVICE void run_heads(const HeadPaths& job) {
  const HeadPath& path = job.paths[block_y()];
  const Quads<usual> quads{path.size};
  const Row row = load_constant(job.batch.rows + block_x());
  const Slot slot = path.cached.data != nullptr ? slot_of(job.batch, row, row.position) : Slot{};
  const float* x = path.x.row(block_x());
  float* head = as<float>(shared_memory()) + warp() * job.floats_in_warp;
  const int step = blocks_z() * warps();
  int index = block_z() * warps() + warp();
  const auto first_quad = [&] {
    return index < path.heads ? quads.read(x + index * path.size, 4 * lane()) : Quad{};
  };
  take_turn();

  Quad next = first_quad();
  const HeadRotation rotation(path, row);
  NORMA_DEVICE_ROLLED while (index < path.heads) {
    const int own = index;
    index += step;
    const Quad first = std::exchange(next, first_quad());
    hold<1, !usual>(Team::of_warp(), path.size, [&](int at) {
      return at == 4 * lane() ? first : quads.read(x + own * path.size, at);
    }).each([&](int at, Quad quad) { store(reinterpret_cast<Quad*>(head + at), quad); });
    if (path.normalized) normalize_head<usual>(path.norm, own, head, path.size);
    rotation.apply(head);
    const auto y = held_head<usual>(head, path.size);
    if (path.cached.data != nullptr && path.cached.is_quantized()) {
      store_quantized(path.cached, path.cached.head_at(slot.page, path.heads, own), slot.index, head);
    } else if (path.cached.data != nullptr) {
      store_cached(path.cached, path.cached.head_at(slot.page, path.heads, own), slot.index, y);
    } else {
      y.each([&](int at, Quad quad) { quads.write(path.out.row(block_x()) + own * path.size, at, quad); });
    }
  }
}

NORMA_DEVICE_CALL void run_any_heads(const HeadPaths& job) { run_heads<false>(job); }

NORMA_DEVICE void run(const HeadPaths& job) {
  const HeadPath& path = job.paths[block_y()];
  path.size <= 4 * warp_size&& are_whole_quads(path.size, path.x.data) ? run_heads<true>(job)
                                                                       : run_any_heads(job);
}

}  // namespace norma::cuda
