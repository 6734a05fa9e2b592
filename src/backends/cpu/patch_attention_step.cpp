#include "backends/cpu/patch_attention_step.h"

#include <numeric>

namespace norma::cpu {
namespace {

/// A task is a tile of one head's queries. A thread keeps the keys and values of its current head as pages in
/// its own scratch memory, and its tasks mostly follow one another.
class PatchAttentionStep final : public Step {
 public:
  PatchAttentionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::FullAttention>(node_.op)),
        size_(node_.width / op_.heads),
        out_(work.places[id]),
        keys_(work.kernels.attention.keys(type)),
        values_(work.kernels.attention.values(type)),
        values_at_(keys_.page_bytes(size_)),
        page_bytes_(values_at_ + values_.page_bytes(size_)),
        kernel_bytes_(whole_lines(work.kernels.attention.scratch_bytes(size_, size_))),
        pages_(plan::pages_for(work.options.batch_size)),
        stored_(work.options.threads) {
    std::iota(pages_.begin(), pages_.end(), 0);
    work.scratch.reserve_per_thread(kernel_bytes_ + pages_.size() * page_bytes_);
  }

  int prepare() override {
    const std::span<const plan::Row> rows = work_.batch.rows(node_.rows);
    tiles_.clear();
    for (int row = 0; row < std::ssize(rows); ++row) {
      if (row == 0 || rows[row].span != rows[row - 1].span || tiles_.back().count == max_queries)
        tiles_.push_back({row, 0});
      ++tiles_.back().count;
    }
    std::ranges::fill(stored_, Head{});
    return static_cast<int>(tiles_.size()) * op_.heads;
  }

  void run(int first_task, int end_task, int thread) override {
    const auto tiles = static_cast<int>(tiles_.size());
    for (int task = first_task; task < end_task; ++task) attend(tiles_[task % tiles], task / tiles, thread);
  }

 private:
  static constexpr plan::CacheType type = plan::CacheType::F16;

  struct Tile {
    int first;
    int count;
  };

  /// Of the keys and values.
  struct Head {
    const plan::Span* span = nullptr;
    int index = 0;

    bool operator==(const Head&) const = default;
  };

  const float* input(int index, int row, int head) const {
    return work_.places[node_.inputs[index]].row(row) + head * size_;
  }

  void store(Head head, int first_row, std::byte* pages) const {
    for (int at = 0; at < head.span->size(); ++at) {
      std::byte* page = pages + at / plan::page_size * page_bytes_;
      keys_.store(input(1, first_row + at, head.index), size_, page, at % plan::page_size);
      values_.store(input(2, first_row + at, head.index), size_, page + values_at_, at % plan::page_size);
    }
  }

  void attend(Tile tile, int head, int thread) {
    const plan::Row& row = work_.batch.rows(node_.rows)[tile.first];
    std::byte* scratch = work_.scratch.of_thread(thread);
    std::byte* pages = scratch + kernel_bytes_;
    if (const Head needed{row.span, head / op_.sharing}; stored_[thread] != needed) {
      store(needed, row.among_all - row.among_span, pages);
      stored_[thread] = needed;
    }

    const int keys = row.span->size();
    QueryTile job{.count = tile.count,
                  .keys = {type, size_, pages},
                  .values = {type, size_, pages + values_at_},
                  .pages = pages_.data(),
                  .page_stride = page_bytes_,
                  .scale = op_.scale,
                  .score_cap = 0};
    Partial partials[max_queries];
    for (int i = 0; i < tile.count; ++i) {
      job.queries[i] = {input(0, tile.first + i, head), 0, keys};
      partials[i] = {.mixed = out_.row(tile.first + i) + head * size_};
    }
    work_.kernels.attention.attend(job, 0, (keys + segment_size - 1) / segment_size, partials, scratch);
    for (const Partial& whole : std::span(partials, tile.count))
      work_.kernels.rows.scale(whole.mixed, 1 / whole.total, whole.mixed, size_);
  }

  const Workspace& work_;
  const plan::Node& node_;
  const plan::FullAttention& op_;
  int size_;  // Of a head.
  Place out_;
  CacheKernels keys_;
  CacheKernels values_;
  size_t values_at_;  // In a page.
  size_t page_bytes_;
  size_t kernel_bytes_;  // Of the scratch memory. The pages follow.
  std::vector<int> pages_;
  std::vector<Head> stored_;  // By thread.
  std::vector<Tile> tiles_;
};

}  // namespace

bool rounds_patches(const Workspace& work, const plan::FullAttention& op) {
  const bool is_tower = work.plan.vocabulary_size == 0 && !work.plan.inputs.empty();
  return is_tower && work.options.key_type != plan::CacheType::F32 && !op.is_in_windows && !op.radius &&
         op.bias.empty();
}

std::unique_ptr<Step> patch_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<PatchAttentionStep>(work, id);
}

}  // namespace norma::cpu
