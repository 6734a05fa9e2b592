#include "backends/cpu/sparse_step.h"

#include <atomic>
#include <cmath>
#include <numeric>

#include "backends/cpu/choosing_step.h"
#include "backends/cpu/stored_partials.h"
#include "base/rounded.h"

namespace norma::cpu {
namespace {

using plan::page_size;

/// Replaces the numbers of the blocks at the start of `chosen` with their positions, and adds those of the
/// unfinished block among the `keys`.
void list_positions(std::span<float> chosen, int block, int keys) {
  const int finished = static_cast<int>(chosen.size()) + 1 - block;
  for (int i = finished - 1; i >= 0; --i) {
    const float number = chosen[i / block];
    chosen[i] = number * static_cast<float>(block) + static_cast<float>(i % block);
  }
  for (int at = keys - keys % block; float& column : chosen.subspan(finished))
    column = at < keys ? static_cast<float>(at++) : plan::SelectKeys::none;
}

/// A share is some of a row's pages.
class SelectionStep final : public ChoosingStep {
 public:
  SelectionStep(Workspace& work, plan::NodeId id)
      : ChoosingStep(work, id, round_up(work.options.context, page_size)),
        heads_(work.plan.input(node_, 1).width),
        block_(std::get<plan::SelectKeys>(node_.op).block) {
    const size_t encoded_floats = heads_ + work.plan.input(node_, 0).width;
    work.scratch.reserve_per_thread(
        std::max<size_t>(round_up(work.options.context, page_size), encoded_floats) * sizeof(float));
  }

 private:
  void run_share(int index, int share, int thread) override {
    const plan::Row& row = work_.batch.rows(node_.rows)[index];
    const int keys = row.position + 1;
    const std::span chosen(out_.row(index), node_.width);
    if (keys <= node_.width) {
      if (share > 0) return;
      std::iota(chosen.begin(), chosen.begin() + keys, 0.0f);
      std::ranges::fill(chosen.subspan(keys), plan::SelectKeys::none);
      return;
    }

    float* scores = scores_of(index, thread);
    auto* scratch = reinterpret_cast<float*>(work_.scratch.of_thread(thread));
    const IndexQuery query{.values = work_.places[node_.inputs[0]].row(index),
                           .weights = work_.places[node_.inputs[1]].row(index),
                           .heads = heads_,
                           .keys = work_.cache.keys(node_.inputs[2], 0),
                           .pages = row.span->pages.data(),
                           .page_stride = work_.cache.page_stride(),
                           .keys_in_page = page_size / block_};
    const int blocks = keys / block_;
    const auto start_of = [&](int which) {
      return plan::pages_for(keys) * which / shares() * query.keys_in_page;
    };
    work_.kernels.sparse.score(query, start_of(share), std::min(blocks, start_of(share + 1)), scores,
                               scratch);
    if (!finish_share(index)) return;
    choose_best(std::span(scores, blocks), chosen.first(node_.width / block_), scratch);
    if (block_ > 1) list_positions(chosen, block_, keys);
  }

  int heads_;
  int block_;
};

/// A row's selected keys and values are an ordinary short sequence, of which a thread copies one segment at a
/// time to pages of its own. A task is a row. When rows are too few to occupy the threads, it is a segment,
/// and the thread that finishes a row's last one merges them all, in the same order.
class SparseAttentionStep final : public Step {
 public:
  SparseAttentionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::Attention>(node_.op)),
        out_(work.places[id]),
        sharing_(op_.heads / std::get<plan::StoreKv>(work.plan.input(node_, 1).op).heads),
        keys_(work.cache.keys(node_.inputs[1], 0)),
        values_(work.cache.values(node_.inputs[1], 0)),
        most_keys_(std::min(work.plan.input(node_, 2).width, work.options.context)),
        segments_((most_keys_ + segment_size - 1) / segment_size),
        key_bytes_(work.kernels.attention.keys(keys_.type).page_bytes(keys_.size)),
        page_bytes_(key_bytes_ + work.kernels.attention.values(values_.type).page_bytes(values_.size)),
        partials_at_(whole_lines(work.kernels.attention.scratch_bytes(keys_.size, values_.size))),
        copies_at_(partials_at_ + whole_lines(op_.heads * sizeof(Partial))),
        own_pages_(plan::pages_for(most_keys_)) {
    for (int page = 0; int& own : own_pages_) own = page++ % segment_pages;
    work.scratch.reserve_per_thread(copies_at_ + segment_pages * page_bytes_);
    const size_t row_bytes = StoredPartials::bytes_each(values_.size) * segments_ * op_.heads;
    segments_left_.resize(std::min<size_t>(work.options.threads - 1, StoredPartials::most_bytes / row_bytes));
    work.scratch.reserve_shared(segments_left_.size() * row_bytes);
  }

  int prepare() override {
    const int rows = work_.batch.count(node_.rows);
    split_ = rows <= std::ssize(segments_left_);
    std::ranges::fill(segments_left_, segments_);
    return split_ ? rows * segments_ : rows;
  }

  void run(int first_task, int end_task, int thread) override {
    std::byte* scratch = work_.scratch.of_thread(thread);
    for (int task = first_task; task < end_task; ++task) {
      if (split_) {
        run_segment(task / segments_, task % segments_, scratch);
      } else {
        run_whole(task, scratch);
      }
    }
  }

 private:
  static constexpr int segment_pages = segment_size / page_size;

  std::span<Partial> partials_in(std::byte* scratch) const {
    return {reinterpret_cast<Partial*>(scratch + partials_at_), static_cast<size_t>(op_.heads)};
  }
  Partial result(int index, size_t head) const { return {.mixed = out_.row(index) + head * values_.size}; }

  void run_whole(int index, std::byte* scratch) const {
    const std::span<Partial> partials = partials_in(scratch);
    for (int head = 0; head < op_.heads; ++head) partials[head] = result(index, head);
    for (int segment = 0; segment < segments_; ++segment) attend(index, segment, scratch);
    for (int head = 0; head < op_.heads; ++head) finish(partials[head], head);
  }

  void run_segment(int index, int segment, std::byte* scratch) {
    const StoredPartials stored(work_.scratch.shared(), values_.size);
    const size_t first = size_t(index) * segments_ * op_.heads;
    const std::span<Partial> partials = partials_in(scratch);
    for (int head = 0; head < op_.heads; ++head)
      partials[head] = stored.empty(first + size_t(segment) * op_.heads + head);
    attend(index, segment, scratch);
    for (const Partial& partial : partials) stored.keep(partial);
    if (--std::atomic_ref(segments_left_[index]) > 0) return;

    for (int head = 0; head < op_.heads; ++head) {
      Partial whole = result(index, head);
      stored.merge(work_.kernels.attention, whole, first + head, op_.heads, segments_);
      finish(whole, head);
    }
  }

  void finish(const Partial& whole, int head) const {
    const float sink = op_.sinks.empty() ? 0 : rounded::exp(op_.sinks[head] - whole.top);
    work_.kernels.rows.scale(whole.mixed, 1 / (whole.total + sink), whole.mixed, values_.size);
  }

  /// Merges a segment into the thread's partials.
  void attend(int index, int segment, std::byte* scratch) const {
    const int keys = visible_keys(index);
    if (segment * segment_size >= keys) return;
    const float* queries = work_.places[node_.inputs[0]].row(index);
    for (int first = 0; first < op_.heads; first += sharing_) {
      QueryTile tile = selected_pages(index, first / sharing_, segment, scratch + copies_at_);
      for (int head = first; head < first + sharing_; head += max_queries) {
        tile.count = std::min(max_queries, first + sharing_ - head);
        for (int i = 0; i < tile.count; ++i)
          tile.queries[i] = {queries + size_t(head + i) * keys_.size, 0, keys};
        work_.kernels.attention.attend(tile, segment, segment + 1, &partials_in(scratch)[head], scratch);
      }
    }
  }

  int visible_keys(int index) const {
    const int position = work_.batch.rows(node_.rows)[index].position;
    if (position < most_keys_) return position + 1;
    const float* selected = work_.places[node_.inputs[2]].row(index);
    const auto is_key = [](float column) { return column != plan::SelectKeys::none; };
    return static_cast<int>(std::partition_point(selected, selected + most_keys_, is_key) - selected);
  }

  /// A tile with no queries yet.
  QueryTile selected_pages(int index, int kv_head, int segment, std::byte* copies) const {
    const plan::Row& row = work_.batch.rows(node_.rows)[index];
    QueryTile tile{.keys = work_.cache.keys(node_.inputs[1], kv_head),
                   .values = work_.cache.values(node_.inputs[1], kv_head),
                   .pages = row.span->pages.data(),
                   .page_stride = work_.cache.page_stride(),
                   .scale = op_.scale};
    if (row.position < most_keys_) return tile;

    const float* selected = work_.places[node_.inputs[2]].row(index);
    if (std::isnan(selected[0])) {
      tile.scale = selected[0];
      return tile;
    }
    const int end = std::min(visible_keys(index), (segment + 1) * segment_size);
    for (int first = segment * segment_size; first < end; first += page_size) {
      PageOfSlots slots;
      for (int i = 0; i < page_size; ++i) {
        const int position = static_cast<int>(selected[std::min(first + i, end - 1)]);
        slots[i] = {tile.pages[position / page_size] * tile.page_stride, position % page_size};
      }
      std::byte* page = copies + own_pages_[first / page_size] * page_bytes_;
      work_.kernels.sparse.gather_keys(tile.keys, slots, page);
      if (!values_.is_in_keys) work_.kernels.sparse.gather_values(tile.values, slots, page + key_bytes_);
    }
    tile.keys.first_page = copies;
    tile.values.first_page = values_.is_in_keys ? copies : copies + key_bytes_;
    tile.pages = own_pages_.data();
    tile.page_stride = page_bytes_;
    return tile;
  }

  const Workspace& work_;
  const plan::Node& node_;
  const plan::Attention& op_;
  Place out_;
  int sharing_;     // So many heads share one of the cache.
  CacheView keys_;  // Of its first head, as is the next.
  CacheView values_;
  int most_keys_;
  int segments_;  // Of a row.
  size_t key_bytes_;
  size_t page_bytes_;
  size_t partials_at_;  // In a thread's scratch, as is the next.
  size_t copies_at_;
  std::vector<int> own_pages_;
  std::vector<int> segments_left_;  // For each row that can be split.
  bool split_ = false;
};

}  // namespace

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
    const bool wins_tie = scores[at] == *cut && ties_left > 0;
    if (wins_tie) --ties_left;
    if (scores[at] > *cut || wins_tie) *next++ = static_cast<float>(at);
  }
}

std::unique_ptr<Step> selection_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<SelectionStep>(work, id);
}

std::unique_ptr<Step> sparse_attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<SparseAttentionStep>(work, id);
}

}  // namespace norma::cpu
