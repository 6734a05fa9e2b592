#pragma once

// The best few of many: of a sequence's keys, and of the logits.

#include "backends/cuda/kernels/cache.h"

namespace norma::cuda {

/// A block calls `emit(place, index)` for the `wanted` indices below `count` whose `order_at` is highest. Of
/// equal ones the earlier wins, and places ascend with indices. `wanted` is at most `count`.
template <class OrderAt, class Emit>
NORMA_DEVICE void select_best(int count, int wanted, OrderAt order_at, Emit emit) {
  uint32_t threshold = 0;  // The highest that `wanted` of them reach, found a bit at a time.
  for (uint32_t bit = 0x80000000; bit != 0 && wanted < count; bit /= 2) {
    int reaching = 0;
    for (int i = thread(); i < count; i += threads()) reaching += order_at(i) >= (threshold | bit) ? 1 : 0;
    if (Team::of_block().sum(reaching) >= wanted) threshold |= bit;
  }

  struct alignas(8) Tally {
    int above;
    int equal;
  };
  const int share = parts_in(count, threads());
  const int first = thread() * share;
  const int end = lesser(count, first + share);
  Tally own{};
  for (int i = first; i < end; ++i) {
    own.above += order_at(i) > threshold ? 1 : 0;
    own.equal += order_at(i) == threshold ? 1 : 0;
  }
  Tally* tallies = as<Tally>(shared_memory() + reduction_bytes);
  store(tallies + thread(), own);
  sync_block();

  Tally before{};
  int ties = wanted;  // How many of those at the threshold are taken.
  for (int other = 0; other < threads(); ++other) {
    const Tally tally = load(tallies + other);
    ties -= tally.above;
    if (other < thread()) before = {before.above + tally.above, before.equal + tally.equal};
  }
  int place = before.above + lesser(before.equal, ties);
  for (int i = first; i < end; ++i) {
    const uint32_t order = order_at(i);
    if (order > threshold || (order == threshold && before.equal++ < ties)) emit(place++, i);
  }
}

NORMA_DEVICE void run(const SelectPositions& job) {
  take_turn();
  const Row row = load(job.batch.rows + block_x());
  const int count = row.position + 1;
  float* scores = job.scores.row(block_x());
  float* out = job.out.row(block_x());
  uint32_t highest = 0;
  for (int key = thread(); key < count; key += threads()) {
    const Slot slot = slot_of(job.batch, row, key);
    float score = 0;
    for (int head = 0; head < job.head_weights.width; ++head) {
      const float product =
          dot_with_key(job.queries.row(block_x()) + head * job.cache.keys.size, job.cache, 0, slot);
      score = fmaf(load(job.head_weights.row(block_x()) + head), greater(product, 0.0f), score);
    }
    store(scores + key, score);
    highest = greater(highest, order_of(score));
  }
  sync_block();

  const bool has_nan = Team::of_block().top(highest) == 0xFFFFFFFF;  // Then no order exists.
  const int wanted = has_nan ? 0 : lesser(count, job.out.width);
  for (int i = wanted + thread(); i < job.out.width; i += threads())
    store(out + i, has_nan ? float_of(nan_bits) : plan::SelectKeys::none);
  if (has_nan) return;
  select_best(
      count, wanted, [&](int key) { return order_of(load(scores + key)); },
      [&](int place, int key) { store(out + place, static_cast<float>(key)); });
}

NORMA_DEVICE void run(const KeepBest& job) {
  take_turn();
  const int first = block_y() * KeepBest::part_size;
  const int count = lesser(KeepBest::part_size, job.outputs.width - first);
  const int wanted = lesser(count, job.best);
  const float* part = job.outputs.row(block_x()) + first;
  Candidate* out = job.out + (block_x() * job.parts() + block_y()) * job.best;
  for (int i = wanted + thread(); i < job.best; i += threads()) store(out + i, Candidate{-1, 0});
  const auto order_at = [&](int i) {
    const float value = load(part + i);
    return order_of(value == -infinity ? infinity : value);
  };
  select_best(count, wanted, order_at,
              [&](int place, int i) { store(out + place, Candidate{first + i, load(part + i)}); });
}

}  // namespace norma::cuda
