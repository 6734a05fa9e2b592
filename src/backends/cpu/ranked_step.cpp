#include "backends/cpu/ranked_step.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "backends/cpu/choosing_step.h"

namespace norma::cpu {
namespace {

/// A share is some of a row's blocks.
class RankingStep final : public ChoosingStep {
 public:
  RankingStep(Workspace& work, plan::NodeId id, const plan::RankBlocks& op)
      : ChoosingStep(work, id, most_blocks(work, op) * op.heads), op_(op), count_(node_.width / op_.heads) {
    const size_t encoded_floats = op_.heads + work.plan.input(node_, 0).width;
    work.scratch.reserve_per_thread(
        std::max(most_blocks(work, op) * sizeof(int), encoded_floats * sizeof(float)));
  }

 private:
  static size_t most_blocks(const Workspace& work, const plan::RankBlocks& op) {
    return work.options.context / op.size + 1;
  }

  void run_share(int index, int share, int thread) override {
    const plan::Row& row = work_.batch.rows(node_.rows)[index];
    const int blocks = row.position / op_.size + 1;
    if (blocks <= count_) {
      if (share == 0) choose_all(blocks, out_.row(index));
      return;
    }

    const int rivals = blocks - op_.local;
    const auto start_of = [&](int64_t which) { return static_cast<int>(rivals * which / shares()); };
    const int first = start_of(share);
    const int end = start_of(share + 1);
    const size_t heads = op_.heads;
    float* tops = scores_of(index, thread);
    std::byte* scratch = work_.scratch.of_thread(thread);
    const IndexQuery query{.values = work_.places[node_.inputs[0]].row(index),
                           .heads = op_.heads,
                           .keys = work_.cache.keys(node_.inputs[1], 0),
                           .pages = row.span->pages.data(),
                           .page_stride = work_.cache.page_stride()};
    if (first < end) {
      std::fill(tops + first * heads, tops + end * heads, -std::numeric_limits<float>::infinity());
      work_.kernels.sparse.raise_tops(query, op_.size, first * op_.size,
                                      std::min(row.position + 1, end * op_.size), tops,
                                      reinterpret_cast<float*>(scratch));
    }
    if (!finish_share(index)) return;
    for (size_t head = 0; head < heads; ++head)
      choose(tops + head, std::span(reinterpret_cast<int*>(scratch), rivals),
             out_.row(index) + head * count_);
  }

  void choose_all(int blocks, float* chosen) const {
    for (int head = 0; head < op_.heads; ++head, chosen += count_) {
      std::iota(chosen, chosen + blocks, 0.0f);
      std::fill(chosen + blocks, chosen + count_, plan::SelectKeys::none);
    }
  }

  /// `order` has room for the blocks that compete, which the local ones follow.
  void choose(const float* tops, std::span<int> order, float* chosen) const {
    const auto rank = [&](int block) { return std::pair(-tops[size_t(block) * op_.heads], block); };
    const std::span best = order.first(count_ - op_.local);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + std::ssize(best), {}, rank);
    std::ranges::sort(best);
    std::ranges::transform(best, chosen, [](int block) { return static_cast<float>(block); });
    std::iota(chosen + best.size(), chosen + count_, static_cast<float>(order.size()));
  }

  plan::RankBlocks op_;
  int count_;  // Of the blocks that a head chooses.
};

/// A task is one row's queries for one head of the cache. Each run of consecutive blocks is attended to as a
/// window would be, and the results are merged in order.
class RankedAttentionStep final : public Step {
 public:
  RankedAttentionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::Attention>(node_.op)),
        shape_(std::get<plan::StoreKv>(work.plan.input(node_, 1).op)),
        out_(work.places[id]),
        block_size_(std::get<plan::RankedBlocks>(op_.mask).size),
        count_(work.plan.input(node_, 2).width / shape_.heads) {
    work.scratch.reserve_per_thread(work.kernels.attention.scratch_bytes(shape_.key_size, shape_.value_size));
  }

  int prepare() override { return work_.batch.count(node_.rows) * shape_.heads; }

  void run(int first_task, int end_task, int thread) override {
    const int rows = work_.batch.count(node_.rows);
    const int sharing = op_.heads / shape_.heads;
    for (int task = first_task; task < end_task; ++task) {
      const int kv_head = task / rows;  // Neighbouring rows choose many of the same blocks.
      for (int first = 0; first < sharing; first += max_queries) {
        attend(task % rows, kv_head, kv_head * sharing + first, std::min(max_queries, sharing - first),
               thread);
      }
    }
  }

 private:
  void attend(int index, int kv_head, size_t first_head, int heads, int thread) const {
    const plan::Row& row = work_.batch.rows(node_.rows)[index];
    const float* queries = work_.places[node_.inputs[0]].row(index) + first_head * shape_.key_size;
    QueryTile tile{.count = heads,
                   .keys = work_.cache.keys(node_.inputs[1], kv_head),
                   .values = work_.cache.values(node_.inputs[1], kv_head),
                   .pages = row.span->pages.data(),
                   .page_stride = work_.cache.page_stride(),
                   .scale = op_.scale};
    Partial partials[max_queries];
    for (int i = 0; i < heads; ++i)
      partials[i] = {.mixed = out_.row(index) + (first_head + i) * shape_.value_size};

    const float* chosen = work_.places[node_.inputs[2]].row(index) + size_t(kv_head) * count_;
    for (int from = 0, to = 1; from < count_ && chosen[from] != plan::SelectKeys::none; from = to++) {
      while (to < count_ && chosen[to] == chosen[to - 1] + 1) ++to;
      const int first = static_cast<int>(chosen[from]) * block_size_;
      const int end = std::min(row.position + 1, first + (to - from) * block_size_);
      for (int i = 0; i < heads; ++i) tile.queries[i] = {queries + size_t(i) * shape_.key_size, first, end};
      work_.kernels.attention.attend(tile, first / segment_size, (end - 1) / segment_size + 1, partials,
                                     work_.scratch.of_thread(thread));
    }
    for (const Partial& whole : std::span(partials, heads))
      work_.kernels.rows.scale(whole.mixed, 1 / whole.total, whole.mixed, shape_.value_size);
  }

  const Workspace& work_;
  const plan::Node& node_;
  const plan::Attention& op_;
  plan::StoreKv shape_;
  Place out_;
  int block_size_;
  int count_;  // Of the blocks that are listed for a head of the cache.
};

}  // namespace

std::unique_ptr<Step> ranking_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<RankingStep>(work, id, std::get<plan::RankBlocks>(work.plan.nodes[id].op));
}

std::unique_ptr<Step> ranked_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<RankedAttentionStep>(work, id);
}

}  // namespace norma::cpu
