#include "backends/cpu/full_attention_step.h"

#include <limits>

namespace norma::cpu {
namespace {

/// A task is one head of a block of one text's queries.
class FullAttentionStep final : public Step {
 public:
  FullAttentionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::FullAttention>(node_.op)),
        size_(node_.width / op_.heads),
        out_(work.places[id]),
        longest_(std::min(work.options.context, work.options.batch_size)),
        radius_(std::min(op_.radius.value_or(longest_), longest_)),
        most_keys_(std::min(longest_, block_queries + 2 * radius_)),
        kernel_bytes_(whole_lines(work.kernels.full_attention.scratch_bytes(size_, most_keys_))) {
    blocks_.reserve(work.options.batch_size);
    work.scratch.reserve_per_thread(kernel_bytes_ +
                                    sizeof(float) * (most_keys_ + block_queries + max_text_lanes));
  }

  int prepare() override {
    const std::span<const plan::Row> rows = work_.batch.rows(node_.rows);
    blocks_.clear();
    for (int row = 0; row < std::ssize(rows); ++row) {
      if (row == 0 || rows[row].span != rows[row - 1].span || blocks_.back().count == block_queries ||
          rows[row].position == text_of(rows[row]).first)
        blocks_.push_back({row, 0});
      ++blocks_.back().count;
    }
    return static_cast<int>(blocks_.size()) * op_.heads;
  }

  void run(int first_task, int end_task, int thread) override {
    for (int task = first_task; task < end_task; ++task)
      attend(blocks_[task / op_.heads], task % op_.heads, work_.scratch.of_thread(thread));
  }

 private:
  /// Enough to repay gathering the keys and values.
  static constexpr int block_queries = 256;

  struct Block {
    int first;
    int count;
  };

  /// The positions that see one another.
  struct Text {
    int first;
    int end;
  };

  Text text_of(const plan::Row& row) const {
    if (op_.is_in_windows) return {row.coordinates().first, row.coordinates().last + 1};
    return {row.span->position, row.span->end()};
  }

  const Place& input(int index) const { return work_.places[node_.inputs[index]]; }

  Columns head_at(const Place& place, int row, int head) const {
    return {place.row(row) + head * size_, place.row_stride};
  }

  void attend(Block block, int head, std::byte* scratch) const {
    const plan::Row& row = work_.batch.rows(node_.rows)[block.first];
    const Text text = text_of(row);
    const int before = std::min(row.position - text.first, radius_);
    const int first_key = row.among_all - before;
    TextHead job{.size = size_,
                 .scale = op_.scale,
                 .query_count = block.count,
                 .key_count = before + std::min(text.end - row.position, block.count + radius_),
                 .first_query = before,
                 .radius = radius_,
                 .queries = head_at(input(0), block.first, head),
                 .keys = head_at(input(1), first_key, head / op_.sharing),
                 .values = head_at(input(2), first_key, head / op_.sharing),
                 .out = head_at(out_, block.first, head)};
    if (radius_ < job.key_count - 1 || !op_.bias.empty())
      job.bias = write_bias(job, head, reinterpret_cast<float*>(scratch + kernel_bytes_));
    work_.kernels.full_attention.attend(job, scratch);
  }

  const float* write_bias(const TextHead& job, int head, float* room) const {
    float* bias = room + job.key_count;
    for (int i = -job.key_count; i < job.query_count + max_text_lanes; ++i) {
      const int offset = -i - job.first_query;
      bias[i] =
          std::abs(offset) > radius_ ? -std::numeric_limits<float>::infinity() : op_.bias.at(head, offset);
    }
    return bias;
  }

  const Workspace& work_;
  const plan::Node& node_;
  const plan::FullAttention& op_;
  int size_;  // Of a head.
  Place out_;
  int longest_;  // Of any text.
  int radius_;
  int most_keys_;
  size_t kernel_bytes_;  // Of the scratch memory. The bias follows.
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<Step> full_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<FullAttentionStep>(work, id);
}

}  // namespace norma::cpu
