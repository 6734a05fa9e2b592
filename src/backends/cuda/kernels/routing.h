#pragma once

// Choosing experts, as plan::Route says, and sorting tokens by them.

#include "backends/cuda/kernels/functions.h"

namespace norma::cuda {

/// How many of the orders beat this one, where of equal ones the earlier wins. No two ranks are the same even
/// among NaN, so every choice is written, and is a real expert.
NORMA_DEVICE int rank_of(const uint32_t* orders, int count, int index) {
  const uint32_t own = load(orders + index);
  int rank = 0;
  for (int other = 0; other < count; ++other) {
    const uint32_t order = load(orders + other);
    rank += order > own || (order == own && other < index) ? 1 : 0;
  }
  return rank;
}

NORMA_DEVICE void score_experts(const RouteRow& op, const float* logits, float* scores) {
  const int experts = op.logits.width;
  switch (op.score) {
    case plan::Route::Score::RootOfSoftplus:
      for (int e = thread(); e < experts; e += threads())
        store(scores + e, sqrtf(softplus(load(logits + e))));
      return;
    case plan::Route::Score::SparseMixer:
    case plan::Route::Score::SigmoidOfChosen:
      for (int e = thread(); e < experts; e += threads()) store(scores + e, load(logits + e));
      return;
    case plan::Route::Score::Sigmoid:
      for (int e = thread(); e < experts; e += threads()) store(scores + e, sigmoid(load(logits + e)));
      return;
    case plan::Route::Score::Softmax:
      return write_softmax(logits, scores, experts);
  }
}

/// The experts that rank before this one have been chosen already.
NORMA_DEVICE float sparse_mixer_weight(const RouteRow& op, const float* logits, const uint32_t* orders,
                                       int expert) {
  const float top = load(logits + expert);
  const uint32_t own = load(orders + expert);
  float sum = 1;
  for (int e = 0; e < op.logits.width; ++e) {
    const float logit = load(logits + e);
    const uint32_t order = load(orders + e);
    const bool is_left = order < own || (order == own && e > expert);
    const bool is_far = (top - logit) / greater(fabsf(logit), top) > 2 * op.jitter;
    if (is_left && !is_far) sum += expf(logit - top);
  }
  return 1 / sum;
}

NORMA_DEVICE float weight_of(const RouteRow& op, const float* scores, int expert) {
  const float score = load(scores + expert);
  return op.score == plan::Route::Score::SigmoidOfChosen ? sigmoid(score) : score;
}

/// Writes the best experts to `out`, and their weights to `chosen`, which the orders follow.
NORMA_DEVICE void choose_experts(const RouteRow& op, const float* scores, float* chosen, float* out) {
  const int experts = op.logits.width;
  const int used = op.out.width / 2;
  const int group_size = experts / op.groups;
  auto* orders = reinterpret_cast<uint32_t*>(chosen + used);
  uint32_t* group_orders = orders + experts;
  const auto merit = [&](int e) {
    return load(scores + e) + (op.selection_bias != nullptr ? load(op.selection_bias + e) : 0);
  };

  for (int group = thread(); op.groups > 1 && group < op.groups; group += threads()) {
    float best = -infinity;
    float second = group_size > 1 ? -infinity : 0;
    for (int e = group * group_size; e < (group + 1) * group_size; ++e) {
      second = greater(second, lesser(best, merit(e)));
      best = greater(best, merit(e));
    }
    store(group_orders + group,
          order_of(op.group_merit == plan::Route::GroupMerit::Best ? best : best + second));
  }
  sync_block();
  for (int e = thread(); e < experts; e += threads()) {
    const bool allowed = op.groups == 1 || rank_of(group_orders, op.groups, e / group_size) < op.used_groups;
    store(orders + e, allowed ? order_of(merit(e)) : 0);
  }
  sync_block();
  for (int e = thread(); e < experts; e += threads()) {
    const int rank = rank_of(orders, experts, e);
    if (rank >= used) continue;
    store(out + rank, static_cast<float>(e));
    const bool mixes = op.score == plan::Route::Score::SparseMixer;
    store(chosen + rank, mixes ? sparse_mixer_weight(op, scores, orders, e) : weight_of(op, scores, e));
  }
}

NORMA_DEVICE void route(const RouteRow& op, int row) {
  const int used = op.out.width / 2;
  float* scores = as<float>(shared_memory() + reduction_bytes);
  float* chosen = scores + op.logits.width;
  float* out = op.out.row(row);

  score_experts(op, op.logits.row(row), scores);
  sync_block();
  if (op.given_experts.data == nullptr) choose_experts(op, scores, chosen, out);
  for (int choice = thread(); choice < op.given_experts.width; choice += threads()) {
    const float expert = load(op.given_experts.row(row) + choice);
    store(out + choice, expert);
    store(chosen + choice, weight_of(op, scores, static_cast<int>(expert)));
  }
  sync_block();
  for (int choice = thread(); choice < used; choice += threads()) {
    float sum = 0;
    for (int other = 0; other < used; ++other) sum += load(chosen + other);
    const float total =
        op.score == plan::Route::Score::RootOfSoftplus ? sum + 1e-20f : greater(sum, 0x1p-14f);
    store(out + used + choice, load(chosen + choice) / (op.renormalise ? total : 1) * op.scale);
  }
}

NORMA_DEVICE int expert_of(const Place& choices, int entry) {
  const int used = choices.width / 2;
  return static_cast<int>(load(choices.row(entry / used) + entry % used));
}

/// The order of an expert's entries is left to chance, since no result depends on an entry's neighbours.
NORMA_DEVICE void run(const GroupEntries& job) {
  take_turn();
  const int columns = job.columns;
  int* counts = as<int>(shared_memory());
  int* firsts = counts + job.experts;
  for (int e = thread(); e < job.experts; e += threads()) store(counts + e, 0);
  for (int group = thread(); group < job.group_count(); group += threads())
    store(job.groups + group, Group{});
  sync_block();
  for (int entry = thread(); entry < job.entries; entry += threads())
    atomic_add(counts + expert_of(job.choices, entry), 1);
  sync_block();
  for (int e = thread(); e < job.experts; e += threads()) {
    int first = 0;
    int group = 0;
    for (int earlier = 0; earlier < e; ++earlier) {
      first += load(counts + earlier);
      group += parts_in(load(counts + earlier), columns);
    }
    store(firsts + e, first);
    for (int left = load(counts + e); left > 0; left -= columns, first += columns)
      store(job.groups + group++, Group{e, first, lesser(left, columns)});
  }
  sync_block();
  for (int e = thread(); e < job.experts; e += threads()) store(counts + e, 0);
  sync_block();
  for (int entry = thread(); entry < job.entries; entry += threads()) {
    const int expert = expert_of(job.choices, entry);
    const int earlier = atomic_add(counts + expert, 1);
    store(job.sorted + load(firsts + expert) + earlier, Sorted{entry, earlier % columns});
  }
}

}  // namespace norma::cuda
