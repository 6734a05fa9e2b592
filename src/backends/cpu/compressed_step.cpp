#include "backends/cpu/compressed_step.h"

#include <array>
#include <cmath>

#include "backends/cpu/choosing_step.h"
#include "backends/cpu/sparse_step.h"
#include "base/rounded.h"

namespace norma::cpu {
namespace {

/// The blocks that one token sees, for a node whose third input is a StoreBlocks and whose fourth, if it has
/// one, is a SelectBlocks.
class VisibleBlocks {
 public:
  VisibleBlocks(const Workspace& work, const plan::Node& node, int index)
      : row_(work.batch.rows(node.rows)[index]),
        rows_(work.cache.blocks(node.inputs[2])),
        width_(std::get<plan::StoreBlocks>(work.plan.input(node, 2).op).width),
        count_((row_.position + 1) / rows_.size) {
    if (node.inputs.size() == 3) return;
    listed_ = work.places[node.inputs[3]].row(index);
    const float* end = listed_ + work.plan.input(node, 3).width;
    count_ = static_cast<int>(std::partition_point(listed_, end, [](float at) { return at >= 0; }) - listed_);
  }

  /// Whether the scores that were to select them had no order.
  bool are_unknown() const { return listed_ != nullptr && std::isnan(listed_[0]); }

  int count() const { return count_; }
  int operator[](int i) const { return listed_ == nullptr ? i : static_cast<int>(listed_[i]); }

  BlockRun run_from(int first) const {
    BlockRun run{.count = std::min(block_run, count_ - first), .size = width_};
    for (int i = 0; i < run.count; ++i) run.rows[i] = rows_.row(*row_.span, (*this)[first + i]);
    return run;
  }

 private:
  const plan::Row& row_;
  BlockRows rows_;
  int width_;
  int count_;
  const float* listed_ = nullptr;
};

/// Gives each of up to `lanes` heads a lane of the panel.
void fill_query_panel(const float* queries, int heads, size_t size, float scale, int lanes, float* panel) {
  for (size_t i = 0; i < size; ++i) {
    for (int head = 0; head < lanes; ++head) *panel++ = head < heads ? queries[head * size + i] * scale : 0;
  }
}

/// A share is some of a row's runs.
class BlockSelectionStep final : public ChoosingStep {
 public:
  BlockSelectionStep(Workspace& work, plan::NodeId id)
      : ChoosingStep(work, id, most_blocks(work, id)),
        op_(std::get<plan::SelectBlocks>(node_.op)),
        keys_(std::get<plan::StoreBlocks>(work.plan.input(node_, 2).op)),
        heads_(work.plan.input(node_, 1).width),
        padded_heads_(round_up(heads_, work.kernels.panel_outputs)) {
    work.scratch.reserve_per_thread(std::max(most_blocks(work, id), padded_heads_ * (keys_.width + 1)) *
                                    sizeof(float));
  }

 private:
  static size_t most_blocks(const Workspace& work, plan::NodeId id) {
    return work.options.context /
           std::get<plan::StoreBlocks>(work.plan.input(work.plan.nodes[id], 2).op).size;
  }

  void run_share(int index, int share, int thread) override {
    const VisibleBlocks blocks(work_, node_, index);
    const std::span chosen(out_.row(index), node_.width);
    if (blocks.count() <= node_.width) {
      if (share > 0) return;
      std::ranges::fill(chosen, blocks.are_unknown() ? std::nanf("") : plan::SelectKeys::none);
      for (int i = 0; i < blocks.count(); ++i) chosen[i] = static_cast<float>(blocks[i]);
      return;
    }
    float* scores = scores_of(index, thread);
    auto* scratch = reinterpret_cast<float*>(work_.scratch.of_thread(thread));
    score_share(index, share, blocks, scores, scratch);
    if (finish_share(index)) choose(blocks, scores, chosen, scratch);
  }

  void score_share(int index, int share, const VisibleBlocks& blocks, float* scores, float* scratch) const {
    const int lanes = work_.kernels.panel_outputs;
    const size_t size = keys_.width;
    const float* queries = work_.places[node_.inputs[0]].row(index);
    float* panels = scratch + padded_heads_;
    std::fill(std::copy_n(work_.places[node_.inputs[1]].row(index), heads_, scratch), panels, 0);
    for (int head = 0; head < heads_; head += lanes)
      fill_query_panel(queries + head * size, heads_ - head, size, 1, lanes, panels + head * size);

    const int runs = (blocks.count() + block_run - 1) / block_run;
    for (int run = runs * share / shares(); run < runs * (share + 1) / shares(); ++run) {
      const int first = run * block_run;
      work_.kernels.compressed.score(panels, scratch, static_cast<int>(padded_heads_) / lanes,
                                     blocks.run_from(first), scores + first);
    }
  }

  void choose(const VisibleBlocks& blocks, float* scores, std::span<float> chosen, float* scratch) const {
    const int group = op_.group;
    const std::span merits(scores, (blocks.count() + group - 1) / group);
    for (int i = 0; group > 1 && i < blocks.count(); ++i) {
      float& merit = merits[i / group];
      if (i % group == 0 || scores[i] > merit || std::isnan(scores[i])) merit = scores[i];
    }
    if (op_.keeps_newest && !std::isnan(merits.back())) merits.back() = HUGE_VALF;
    choose_best(merits, chosen.first(node_.width / group), scratch);
    if (std::isnan(chosen[0])) return void(std::ranges::fill(chosen, std::nanf("")));

    for (int i = node_.width - 1; i >= 0; --i) {
      const int place = static_cast<int>(chosen[i / group]) * group + i % group;
      chosen[i] = place < blocks.count() ? static_cast<float>(blocks[place]) : plan::SelectKeys::none;
    }
  }

  plan::SelectBlocks op_;
  plan::StoreBlocks keys_;
  int heads_;
  size_t padded_heads_;
};

/// A task is a panel of one row's heads. It takes the window, and then the runs of blocks in order.
class CompressedAttentionStep final : public Step {
 public:
  CompressedAttentionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::CompressedAttention>(node_.op)),
        out_(work.places[id]),
        size_(node_.width / op_.heads),
        lanes_(work.kernels.panel_outputs),
        panels_((op_.heads + lanes_ - 1) / lanes_),
        padded_size_(round_up(size_, block_row_unit)) {
    work.scratch.reserve_per_thread(work.kernels.attention.scratch_bytes(size_, size_));
    work.scratch.reserve_per_thread(2 * padded_size_ * lanes_ * sizeof(float));
  }

  int prepare() override { return work_.batch.count(node_.rows) * panels_; }

  void run(int first_task, int end_task, int thread) override {
    for (int task = first_task; task < end_task; ++task)
      run_panel(task / panels_, task % panels_ * lanes_, work_.scratch.of_thread(thread));
  }

 private:
  using Partials = std::array<Partial, block_row_unit>;  // No panel has more lanes.

  void run_panel(int index, int first_head, std::byte* scratch) const {
    const size_t size = size_;
    const float* queries = work_.places[node_.inputs[0]].row(index) + first_head * size;
    Partials storage;
    const std::span partials(storage.data(), std::min(lanes_, op_.heads - first_head));
    for (size_t i = 0; i < partials.size(); ++i)
      partials[i] = {.mixed = out_.row(index) + (first_head + i) * size};

    const VisibleBlocks blocks(work_, node_, index);
    add_window(work_.batch.rows(node_.rows)[index], queries, partials, scratch);
    add_blocks(blocks, queries, partials, reinterpret_cast<float*>(scratch));
    for (int head = first_head; const Partial& whole : partials) {
      const float total = whole.total + rounded::exp(op_.sinks[head] - whole.top);
      work_.kernels.rows.scale(whole.mixed, blocks.are_unknown() ? std::nanf("") : 1 / total, whole.mixed,
                               size_);
      ++head;
    }
  }

  void add_window(const plan::Row& row, const float* queries, std::span<Partial> partials,
                  std::byte* scratch) const {
    const int first = op_.window.first_key(row.position);
    QueryTile tile{.keys = work_.cache.keys(node_.inputs[1], 0),
                   .values = work_.cache.values(node_.inputs[1], 0),
                   .pages = row.span->pages.data(),
                   .page_stride = work_.cache.page_stride(),
                   .scale = op_.scale};
    for (size_t head = 0; head < partials.size(); head += max_queries) {
      tile.count = std::min(max_queries, static_cast<int>(partials.size() - head));
      for (int i = 0; i < tile.count; ++i)
        tile.queries[i] = {queries + (head + i) * size_, first, row.position + 1};
      work_.kernels.attention.attend(tile, first / segment_size, row.position / segment_size + 1,
                                     &partials[head], scratch);
    }
  }

  void add_blocks(const VisibleBlocks& blocks, const float* queries, std::span<Partial> partials,
                  float* scratch) const {
    if (blocks.count() == 0) return;
    const int heads = static_cast<int>(partials.size());
    float* panel = scratch + padded_size_ * lanes_;
    fill_query_panel(queries, heads, size_, op_.scale, lanes_, panel);
    Partials found;
    for (int head = 0; head < heads; ++head) found[head] = {.mixed = scratch + head * padded_size_};
    for (int first = 0; first < blocks.count(); first += block_run) {
      work_.kernels.compressed.attend(panel, heads, blocks.run_from(first), found.data());
      for (int head = 0; head < heads; ++head)
        work_.kernels.attention.merge(partials[head], found[head], size_);
    }
  }

  const Workspace& work_;
  const plan::Node& node_;
  const plan::CompressedAttention& op_;
  Place out_;
  int size_;  // Of a head.
  int lanes_;
  int panels_;  // Of a row.
  size_t padded_size_;
};

}  // namespace

std::unique_ptr<Step> block_selection_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<BlockSelectionStep>(work, id);
}

std::unique_ptr<Step> compressed_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<CompressedAttentionStep>(work, id);
}

}  // namespace norma::cpu
