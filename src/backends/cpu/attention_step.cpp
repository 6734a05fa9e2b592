#include "backends/cpu/attention_step.h"

#include <atomic>
#include <cmath>
#include <utility>

#include "backends/cpu/stored_partials.h"
#include "base/error.h"
#include "base/match.h"
#include "base/rounded.h"

namespace norma::cpu {
namespace {

/// The rows of a BiasBasis, between which the padding is shared.
plan::Floats basis_by_offset(const plan::QueryBias& bias) {
  const size_t stride = bias.extent() + BiasBasis::padding;
  plan::Floats rows(bias.rank * stride + BiasBasis::padding);
  for (size_t i = 0; i < bias.basis.size(); ++i)
    rows[(i % bias.rank + 1) * stride - 1 - i / bias.rank] = bias.basis[i];
  return rows;
}

/// A task is a tile of queries. When tiles are too few to occupy the threads, it is one segment of a tile's
/// keys, and the thread that finishes a tile's last segment merges them all, in the same order.
///
/// A row that is off its tree's trunk stops before the root's segment, and a BranchesStep goes on from there.
class AttentionStep final : public Step {
 public:
  AttentionStep(Workspace& work, plan::NodeId id)
      : work_(work),
        node_(work.plan.nodes[id]),
        op_(std::get<plan::Attention>(node_.op)),
        shape_(std::get<plan::StoreKv>(work.plan.input(node_, 1).op)),
        sharing_(op_.heads / shape_.heads),
        queries_(work.places[node_.inputs[0]]),
        out_(work.places[id]),
        window_(match(
            op_.mask, [&](auto) { return plan::Window{work.options.context}; },
            [](plan::Window window) { return window; },
            [](plan::Selected) -> plan::Window { fail("selected keys have a step of their own"); })),
        max_split_tiles_(work.options.threads == 1 ? 0 : 4 * work.options.threads) {
    if (op_.query_bias) {
      basis_rows_ = basis_by_offset(*op_.query_bias);
      const int extent = op_.query_bias->extent();
      basis_ = {&basis_rows_[BiasBasis::padding + extent - 1], op_.query_bias->rank, extent};
    }
    tiles_.reserve(size_t(shape_.heads) * (work.options.batch_size * sharing_ / max_queries +
                                           work.options.sequences + plan::max_tree_batch));
    if (work.trees != nullptr) unfinished_.resize(size_t{plan::max_tree_batch} * op_.heads);
    const size_t segments = std::min(window_.size, work.options.context) / segment_size + 3;
    const size_t partial_bytes = StoredPartials::bytes_each(shape_.value_size);
    max_partials_ =
        std::min(segments * max_split_tiles_ * max_queries, StoredPartials::most_bytes / partial_bytes);
    work.scratch.reserve_shared(max_partials_ * partial_bytes);
    work.scratch.reserve_per_thread(work.kernels.attention.scratch_bytes(shape_.key_size, shape_.value_size));
  }

  int prepare() override {
    const std::span<const plan::Row> rows = work_.batch.rows(node_.rows);
    tiles_.clear();
    int tasks = 0;
    size_t partials = 0;
    for (int first = 0, end = 0; first < std::ssize(rows); first = end) {
      while (end < std::ssize(rows) && rows[end].span == rows[first].span) ++end;
      for (int head = 0; head < shape_.heads; ++head) {
        for (int query = first * sharing_; query < end * sharing_; query += tiles_.back().count) {
          Tile& tile = tiles_.emplace_back(tile_from(head, query, end));
          tile.first_task = std::exchange(tasks, tasks + tile.segments);
          tile.first_partial = std::exchange(partials, partials + size_t(tile.segments) * tile.count);
          tile.segments_left = tile.segments;
        }
      }
    }
    split_ = std::ssize(tiles_) <= max_split_tiles_ && partials <= max_partials_;
    return split_ ? tasks : static_cast<int>(tiles_.size());
  }

  void run(int first_task, int end_task, int thread) override {
    for (int task = first_task; task < end_task; ++task) {
      if (split_) {
        Tile& tile = *std::prev(std::ranges::upper_bound(tiles_, task, {}, &Tile::first_task));
        run_segment(tile, task - tile.first_task, thread);
      } else {
        run_whole(tiles_[task], thread);
      }
    }
  }

 private:
  friend class BranchesStep;

  /// Queries are numbered by row, and then among the heads that share a head of the cache.
  struct Tile {
    int kv_head;
    int first_query;
    int count;
    int on_trunk;  // So many of the first queries go on to their last segments.
    int first_segment;
    int segments;
    int first_task = 0;  // If split, as are the next two.
    size_t first_partial = 0;
    int segments_left = 0;
  };

  static int root_segment(const plan::Row& row) { return row.span->position / segment_size; }

  /// As many queries as fit, up to `end_row`. The kernel needs the first to see furthest back.
  Tile tile_from(int head, int query, int end_row) const {
    const std::span<const plan::Row> rows = work_.batch.rows(node_.rows);
    const plan::Row& first = rows[query / sharing_];
    Tile tile{
        head, query, std::min(max_queries, end_row * sharing_ - query), 0, first_seen(first) / segment_size,
        1};
    for (int i = 0; i < tile.count; ++i) {
      const plan::Row& row = rows[row_of(tile, i)];
      if (row.is_on_trunk()) {
        ++tile.on_trunk;
      } else if (first_seen(row) < first_seen(first)) {
        tile.count = i;
      }
    }
    const int end = tile.on_trunk > 0 ? last_seen(rows[row_of(tile, tile.on_trunk - 1)]) / segment_size + 1
                                      : root_segment(first);
    tile.segments = std::max(1, end - tile.first_segment);
    return tile;
  }

  int first_seen(const plan::Row& row) const {
    if (std::holds_alternative<plan::OfReply>(op_.mask)) return std::min(row.position, row.prompt_end() - 1);
    return window_.first_key(row.position);
  }

  int last_seen(const plan::Row& row) const {
    if (const auto* causal = std::get_if<plan::Causal>(&op_.mask)) return row.last_seen(*causal);
    if (std::holds_alternative<plan::OfPrompt>(op_.mask)) return row.prompt_end() - 1;
    return std::holds_alternative<plan::OfReply>(op_.mask) ? row.position : row.last_key;
  }

  int row_of(const Tile& tile, int i) const { return (tile.first_query + i) / sharing_; }
  size_t head_of(const Tile& tile, int i) const {
    return tile.kv_head * sharing_ + (tile.first_query + i) % sharing_;
  }
  float* result(const Tile& tile, int i) const {
    return out_.row(row_of(tile, i)) + head_of(tile, i) * shape_.value_size;
  }

  /// A query's values in an input that has `size` for each head.
  const float* own_part(int input, const Tile& tile, int i, int size) const {
    return work_.places[node_.inputs[input]].row(row_of(tile, i)) + head_of(tile, i) * size;
  }

  void attend(const Tile& tile, int first_segment, int segments, Partial* partials, int thread) const {
    const std::span<const plan::Row> rows = work_.batch.rows(node_.rows);
    QueryTile job{.count = tile.count,
                  .keys = work_.cache.keys(node_.inputs[1], tile.kv_head),
                  .values = work_.cache.values(node_.inputs[1], tile.kv_head),
                  .pages = rows[row_of(tile, 0)].span->pages.data(),
                  .page_stride = work_.cache.page_stride(),
                  .scale = op_.scale,
                  .score_cap = op_.score_cap.value_or(0),
                  .bias_reach = op_.bias.reach,
                  .basis = basis_};
    for (int i = 0; i < tile.count; ++i) {
      const plan::Row& row = rows[row_of(tile, i)];
      job.queries[i] = {queries_.row(row_of(tile, i)) + head_of(tile, i) * shape_.key_size,
                        first_seen(row),
                        last_seen(row) + 1,
                        row.position,
                        op_.bias.slope_of(head_of(tile, i)),
                        op_.bias.table_of(head_of(tile, i))};
      if (op_.query_bias) job.queries[i].coefficients = own_part(2, tile, i, basis_.rank);
    }
    const int end = first_segment + segments;
    const int parting = tile.on_trunk == tile.count
                            ? end
                            : std::clamp(root_segment(rows[row_of(tile, 0)]), first_segment, end);
    const auto kernel = work_.kernels.attention.attend;
    if (first_segment < parting)
      kernel(job, first_segment, parting, partials, work_.scratch.of_thread(thread));
    job.count = tile.on_trunk;
    if (parting < end && job.count > 0) kernel(job, parting, end, partials, work_.scratch.of_thread(thread));
  }

  void run_whole(const Tile& tile, int thread) {
    Partial partials[max_queries];
    for (int i = 0; i < tile.count; ++i) partials[i] = {.mixed = result(tile, i)};
    attend(tile, tile.first_segment, tile.segments, partials, thread);
    for (int i = 0; i < tile.count; ++i) finish(partials[i], tile, i);
  }

  void run_segment(Tile& tile, int segment, int thread) {
    if (tile.segments == 1) return run_whole(tile, thread);
    const StoredPartials stored(work_.scratch.shared(), shape_.value_size);
    Partial partials[max_queries];
    for (int i = 0; i < tile.count; ++i)
      partials[i] = stored.empty(tile.first_partial + size_t(segment) * tile.count + i);
    attend(tile, tile.first_segment + segment, 1, partials, thread);
    for (const Partial& partial : std::span(partials, tile.count)) stored.keep(partial);
    if (--std::atomic_ref(tile.segments_left) > 0) return;

    for (int i = 0; i < tile.count; ++i) {
      Partial whole{.mixed = result(tile, i)};
      stored.merge(work_.kernels.attention, whole, tile.first_partial + i, tile.count, tile.segments);
      finish(whole, tile, i);
    }
  }

  Partial& unfinished(const Tile& tile, int i) {
    return unfinished_[size_t(row_of(tile, i)) * op_.heads + head_of(tile, i)];
  }

  void finish(const Partial& whole, const Tile& tile, int i) {
    if (i >= tile.on_trunk) {
      unfinished(tile, i) = whole;
      return;
    }
    float sink = op_.sinks.empty() ? 0 : rounded::exp(op_.sinks[head_of(tile, i)] - whole.top);
    if (op_.query_bias) sink += rounded::exp(*own_part(3, tile, i, 1) - whole.top);
    work_.kernels.rows.scale(whole.mixed, 1 / (whole.total + sink), whole.mixed, shape_.value_size);
  }

  const Workspace& work_;
  const plan::Node& node_;
  const plan::Attention& op_;
  plan::StoreKv shape_;
  int sharing_;  // Query heads for each head of the cache.
  Place queries_;
  Place out_;
  plan::Window window_;
  int max_split_tiles_;
  size_t max_partials_ = 0;
  plan::Floats basis_rows_;
  BiasBasis basis_;
  std::vector<Tile> tiles_;
  bool split_ = false;
  std::vector<Partial> unfinished_;  // For each query of a batch with trees.
};

/// A task is one head of the cache for one tree. Each branch in turn takes the trunk's place there, so that
/// its rows see the keys that they would see alone, at the same positions.
class BranchesStep final : public Step {
 public:
  explicit BranchesStep(AttentionStep& attention)
      : attention_(attention),
        work_(attention.work_),
        store_(attention.node_.inputs[1]),
        guessed_(work_.guessed_kv.at(store_)) {
    trees_.reserve(plan::max_tree_batch);
  }

  int prepare() override {
    trees_.clear();
    const std::span<const plan::Row> rows = work_.batch.rows(attention_.node_.rows);
    for (int row = 1; rows.size() <= plan::max_tree_batch && row < std::ssize(rows); ++row) {
      if (!rows[row].is_on_trunk() && rows[row - 1].is_on_trunk()) trees_.push_back(row);
    }
    return static_cast<int>(trees_.size()) * attention_.shape_.heads;
  }

  void run(int first_task, int end_task, int thread) override {
    const std::span<const plan::Row> rows = work_.batch.rows(attention_.node_.rows);
    for (int task = first_task; task < end_task; ++task) {
      const int head = task % attention_.shape_.heads;
      const int first_off = trees_[task / attention_.shape_.heads];
      const int tree_end = first_off - rows[first_off].among_span + rows[first_off].span->size();
      for (int first = first_off, end = first; first < tree_end; first = end) {
        for (++end; end < tree_end && rows[end].parent() == rows[end - 1].among_all;) ++end;
        store_path(rows[end - 1], head);
        finish_branch(first, end, head, thread);
      }
      store_path(rows[first_off - 1], head);
    }
  }

 private:
  void store_path(const plan::Row& last, int head) const {
    for (const plan::Row* row = &last; row->is_guess();
         row = &work_.batch.rows(plan::Rows::All)[row->parent()])
      work_.cache.store(store_, head, *row, guessed_.keys.row(row->among_all),
                        guessed_.values.row(row->among_all));
  }

  void finish_branch(int first_row, int end_row, int head, int thread) const {
    const std::span<const plan::Row> rows = work_.batch.rows(attention_.node_.rows);
    const int first_segment = AttentionStep::root_segment(rows[first_row]);
    const int segments = rows[end_row - 1].position / segment_size + 1 - first_segment;
    const int end = end_row * attention_.sharing_;
    for (int query = first_row * attention_.sharing_; query < end; query += max_queries) {
      const int count = std::min(max_queries, end - query);
      const AttentionStep::Tile tile{head, query, count, count, first_segment, segments};
      Partial partials[max_queries];
      for (int i = 0; i < count; ++i) partials[i] = attention_.unfinished(tile, i);
      attention_.attend(tile, first_segment, segments, partials, thread);
      for (int i = 0; i < count; ++i) attention_.finish(partials[i], tile, i);
    }
  }

  AttentionStep& attention_;
  const Workspace& work_;
  plan::NodeId store_;
  GuessedKv guessed_;
  std::vector<int> trees_;  // The first row off the trunk, of each that has one.
};

}  // namespace

std::unique_ptr<Step> attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<AttentionStep>(work, id);
}

std::unique_ptr<Step> branches_step(Step& attention) {
  return std::make_unique<BranchesStep>(static_cast<AttentionStep&>(attention));
}

}  // namespace norma::cpu
