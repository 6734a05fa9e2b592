#include "backends/cpu/ranked_step.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>

namespace norma::cpu {
namespace {

/// A task is a row. When rows are too few to occupy the threads, it is a share of a row's blocks, and the
/// thread that finishes a row's last share chooses.
class RankingStep final : public Step {
 public:
  RankingStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::RankBlocks>(node_.op)),
        out_(work.places[id]),
        count_(node_.width / op_.heads),
        most_blocks_(work.options.context / op_.size + 1),
        shares_left_(work.options.threads) {
    const size_t encoded_floats = op_.heads + work.plan.input(node_, 0).width;
    work.scratch.reserve_shared(work.options.threads * most_blocks_ * op_.heads * sizeof(float));
    work.scratch.reserve_per_thread(std::max(most_blocks_ * sizeof(int), encoded_floats * sizeof(float)));
  }

  int prepare() override {
    const int rows = work_.batch.count(node_.rows);
    shares_ = rows < work_.options.threads ? work_.options.threads : 1;
    std::ranges::fill(shares_left_, shares_);
    return rows * shares_;
  }

  void run(int first_task, int end_task, int thread) override {
    for (int task = first_task; task < end_task; ++task) run_share(task / shares_, task % shares_, thread);
  }

 private:
  void run_share(int index, int share, int thread) {
    const plan::Row& row = work_.batch.rows(node_.rows)[index];
    const int blocks = row.position / op_.size + 1;
    if (blocks <= count_) {
      if (share == 0) choose_all(blocks, out_.row(index));
      return;
    }

    const int rivals = blocks - op_.local;
    const auto start_of = [&](int64_t which) { return static_cast<int>(rivals * which / shares_); };
    const int first = start_of(share);
    const int end = start_of(share + 1);
    const size_t heads = op_.heads;
    float* tops = reinterpret_cast<float*>(work_.scratch.shared()) +
                  (shares_ == 1 ? thread : index) * most_blocks_ * heads;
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
    if (shares_ > 1 && --std::atomic_ref(shares_left_[index]) > 0) return;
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

  const Workspace& work_;
  const plan::Node& node_;
  plan::RankBlocks op_;
  Place out_;
  int count_;  // Of the blocks that a head chooses.
  size_t most_blocks_;
  int shares_ = 1;
  std::vector<int> shares_left_;  // For each row, when they are shared.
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
  return std::make_unique<RankingStep>(work, id);
}

std::unique_ptr<Step> ranked_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<RankedAttentionStep>(work, id);
}

}  // namespace norma::cpu
