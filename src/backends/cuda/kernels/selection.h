#pragma once

// The best few of many: of a sequence's keys or blocks, and of the logits.

#include "backends/cuda/kernels/cache.h"
#include "backends/cuda/kernels/visible.h"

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

NORMA_DEVICE Visible candidates_of(const Selection& job, const Row& row) {
  return {0, (row.position + 1) / job.block, job.among, block_x()};
}

/// `product_with(query)` multiplies one of the indexer's heads by the key.
template <class ProductWith>
NORMA_DEVICE uint32_t order_of_key(const Selection& job, ProductWith product_with) {
  const int size = job.queries.width / job.head_weights.width;
  float score = 0;
  for (int head = 0; head < job.head_weights.width; ++head) {
    const float product = product_with(job.queries.row(block_x()) + head * size);
    score = fmaf(load(job.head_weights.row(block_x()) + head), greater(product, 0.0f), score);
  }
  return order_of(score);
}

/// `order_between(row, candidates, first, end)` scores the candidates of one group.
template <class OrderBetween>
NORMA_DEVICE void score_groups(const Selection& job, OrderBetween order_between) {
  take_turn();
  const Row row = load(job.batch.rows + block_x());
  const Visible candidates = candidates_of(job, row);
  const int groups = job.groups_of(candidates.count());
  for (int group = block_z() * threads() + thread(); group < groups; group += blocks_z() * threads()) {
    const int end = lesser((group + 1) * job.group, candidates.count());
    store(job.orders_of(block_x()) + group, order_between(row, candidates, group * job.group, end));
  }
}

NORMA_DEVICE void run(const ScoreKeys& job) {
  score_groups(job, [&](const Row& row, const Visible&, int first, int end) -> uint32_t {
    if (end - first < job.group) return 0;  // It has no key yet.
    const Slot slot = slot_of(job.batch, row, end - 1);
    return order_of_key(job, [&](const float* query) { return dot_with_key(query, job.cache, 0, slot); });
  });
}

NORMA_DEVICE void run(const ScoreBlocks& job) {
  score_groups(job, [&](const Row& row, const Visible& blocks, int first, int end) {
    uint32_t best = 0;
    for (int i = first; i < end; ++i) {
      const int place = place_of_block(job.batch, row, job.blocks, blocks[i]);
      const auto product_with = [&](const float* query) { return dot_with_block(query, job.blocks, place); };
      best = greater(best, order_of_key(job, product_with));
    }
    return best;
  });
}

NORMA_DEVICE void run(const ChooseGroups& job) {
  take_turn();
  const Visible candidates = candidates_of(job, load(job.batch.rows + block_x()));
  const int groups = job.groups_of(candidates.count());
  const uint32_t* orders = job.orders_of(block_x());
  float* out = job.out.row(block_x());

  uint32_t highest = 0;
  for (int group = thread(); group < groups; group += threads())
    highest = greater(highest, load(orders + group));
  const bool has_no_order = Team::of_block().top(highest) == order_of_nan || candidates.are_unknown();
  for (int i = thread(); i < job.out.width; i += threads())
    store(out + i, has_no_order ? float_of(nan_bits) : plan::SelectKeys::none);
  if (has_no_order) return;
  sync_block();

  const auto order_at = [&](int group) {
    return job.keeps_newest && group == groups - 1 ? order_of_nan - 1 : load(orders + group);
  };
  const auto list = [&](int place, int group) {
    const int first = group * job.group;
    for (int i = 0; i < lesser(job.group, candidates.count() - first); ++i)
      store(out + place * job.group + i, static_cast<float>(candidates[first + i]));
  };
  select_best(groups, lesser(groups, job.groups_of(job.out.width)), order_at, list);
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
