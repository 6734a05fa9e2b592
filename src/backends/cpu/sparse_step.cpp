#include "backends/cpu/sparse_step.h"

#include <atomic>
#include <cmath>
#include <numeric>

namespace norma::cpu {
namespace {

using plan::page_size;

/// Writes the positions of the best scores in ascending order. `spare` has room for the scores.
void choose_best(std::span<const float> scores, std::span<float> chosen, float* spare) {
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    std::ranges::fill(chosen, std::nanf(""));  // No order exists, and attention passes that on.
    return;
  }
  float* cut = spare + chosen.size() - 1;
  std::nth_element(spare, cut, std::copy(scores.begin(), scores.end(), spare), std::greater{});
  auto ties_left = std::count(spare, cut + 1, *cut);
  auto next = chosen.begin();
  for (size_t at = 0; at < scores.size(); ++at) {
    if (scores[at] > *cut || (scores[at] == *cut && ties_left-- > 0)) *next++ = static_cast<float>(at);
  }
}

/// A task is a row. When rows are too few to occupy the threads, it is a share of a row's pages, and the
/// thread that finishes a row's last share chooses.
class SelectionStep final : public Step {
 public:
  SelectionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        out_(work.places[id]),
        heads_(work.plan.input(node_, 1).width),
        score_floats_(round_up(work.options.context, page_size)),
        shares_left_(work.options.threads) {
    const size_t encoded_floats = heads_ + work.plan.input(node_, 0).width;
    work.scratch.reserve_shared(work.options.threads * score_floats_ * sizeof(float));
    work.scratch.reserve_per_thread(std::max(score_floats_, encoded_floats) * sizeof(float));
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
    const Row& row = work_.batch.rows(node_.rows)[index];
    const int keys = row.position + 1;
    const std::span chosen(out_.row(index), node_.width);
    if (keys <= node_.width) {
      if (share > 0) return;
      std::iota(chosen.begin(), chosen.begin() + keys, 0.0f);
      std::ranges::fill(chosen.subspan(keys), plan::SelectKeys::none);
      return;
    }

    float* scores =
        reinterpret_cast<float*>(work_.scratch.shared()) + (shares_ == 1 ? thread : index) * score_floats_;
    auto* scratch = reinterpret_cast<float*>(work_.scratch.of_thread(thread));
    const IndexQuery query{.values = work_.places[node_.inputs[0]].row(index),
                           .weights = work_.places[node_.inputs[1]].row(index),
                           .heads = heads_,
                           .keys = work_.cache.keys(node_.inputs[2], 0),
                           .pages = row.span->pages.data(),
                           .page_stride = work_.cache.page_stride()};
    const auto start_of = [&](int which) { return plan::pages_for(keys) * which / shares_ * page_size; };
    work_.kernels.sparse.score(query, start_of(share), std::min(keys, start_of(share + 1)), scores, scratch);
    if (shares_ == 1 || --std::atomic_ref(shares_left_[index]) == 0)
      choose_best(std::span(scores, keys), chosen, scratch);
  }

  const Workspace& work_;
  const plan::Node& node_;
  Place out_;
  int heads_;
  size_t score_floats_;
  int shares_ = 1;
  std::vector<int> shares_left_;  // For each row, when they are shared.
};

/// A thread copies a row's selected keys and values to pages of its own, where they are an ordinary short
/// sequence. A task is a tile of one row's heads.
class SparseAttentionStep final : public Step {
 public:
  SparseAttentionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::Attention>(node_.op)),
        out_(work.places[id]),
        keys_(work.cache.keys(node_.inputs[1], 0)),
        values_(work.cache.values(node_.inputs[1], 0)),
        most_keys_(std::min(work.plan.input(node_, 2).width, work.options.context)),
        tiles_((op_.heads + max_queries - 1) / max_queries),
        key_bytes_(work.kernels.attention.keys(keys_.type).page_bytes(keys_.size)),
        page_bytes_(key_bytes_ + work.kernels.attention.values(values_.type).page_bytes(values_.size)),
        copies_at_(whole_lines(work.kernels.attention.scratch_bytes(keys_.size, values_.size))),
        pages_in_order_(plan::pages_for(most_keys_)) {
    std::iota(pages_in_order_.begin(), pages_in_order_.end(), 0);
    work.scratch.reserve_per_thread(copies_at_ + pages_in_order_.size() * page_bytes_);
  }

  int prepare() override { return work_.batch.count(node_.rows) * tiles_; }

  void run(int first_task, int end_task, int thread) override {
    std::byte* scratch = work_.scratch.of_thread(thread);
    QueryTile tile{};
    for (int task = first_task; task < end_task; ++task) {
      if (task == first_task || task % tiles_ == 0)
        tile = selected_pages(task / tiles_, scratch + copies_at_);
      attend(tile, task / tiles_, task % tiles_ * max_queries, scratch);
    }
  }

 private:
  /// A tile with no queries yet.
  QueryTile selected_pages(int index, std::byte* copies) const {
    const Row& row = work_.batch.rows(node_.rows)[index];
    QueryTile tile{.keys = keys_,
                   .values = values_,
                   .pages = row.span->pages.data(),
                   .page_stride = work_.cache.page_stride(),
                   .scale = op_.scale};
    if (row.position < most_keys_) return tile;

    const float* selected = work_.places[node_.inputs[2]].row(index);
    if (std::isnan(selected[0])) {
      tile.scale = selected[0];
      return tile;
    }
    for (int i = 0; i < most_keys_; ++i) {
      const int position = static_cast<int>(selected[i]);
      const size_t from = tile.pages[position / page_size] * tile.page_stride;
      std::byte* to = copies + i / page_size * page_bytes_;
      const int from_slot = position % page_size;
      work_.kernels.sparse.copy_key(keys_.type, keys_.size,
                                    {keys_.first_page + from, from_slot, to, i % page_size});
      work_.kernels.sparse.copy_value(values_.type, values_.size,
                                      {values_.first_page + from, from_slot, to + key_bytes_, i % page_size});
    }
    tile.keys.first_page = copies;
    tile.values.first_page = copies + key_bytes_;
    tile.pages = pages_in_order_.data();
    tile.page_stride = page_bytes_;
    return tile;
  }

  void attend(QueryTile& tile, int index, int first_head, std::byte* scratch) const {
    const int keys = std::min(work_.batch.rows(node_.rows)[index].position + 1, most_keys_);
    Partial partials[max_queries];
    tile.count = std::min(max_queries, op_.heads - first_head);
    for (int i = 0; i < tile.count; ++i) {
      const size_t head = first_head + i;
      tile.queries[i] = {work_.places[node_.inputs[0]].row(index) + head * keys_.size, 0, keys};
      partials[i] = {.mixed = out_.row(index) + head * values_.size};
    }
    work_.kernels.attention.attend(tile, 0, (keys - 1) / segment_size + 1, partials, scratch);
    for (const Partial& whole : std::span(partials, tile.count)) {
      work_.kernels.rows.scale(whole.mixed, 1 / whole.total, whole.mixed, values_.size);
    }
  }

  const Workspace& work_;
  const plan::Node& node_;
  const plan::Attention& op_;
  Place out_;
  CacheView keys_;
  CacheView values_;
  int most_keys_;
  int tiles_;  // In a row.
  size_t key_bytes_;
  size_t page_bytes_;
  size_t copies_at_;  // In a thread's scratch.
  std::vector<int> pages_in_order_;
};

}  // namespace

std::unique_ptr<Step> selection_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<SelectionStep>(work, id);
}

std::unique_ptr<Step> sparse_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<SparseAttentionStep>(work, id);
}

}  // namespace norma::cpu
