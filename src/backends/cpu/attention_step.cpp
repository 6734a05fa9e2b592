#include "backends/cpu/attention_step.h"

#include <atomic>
#include <cmath>

#include "backends/cpu/stored_partials.h"
#include "base/error.h"
#include "base/match.h"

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
    tiles_.reserve(size_t(shape_.heads) *
                   (work.options.batch_size * sharing_ / max_queries + work.options.sequences));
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
        for (int query = first * sharing_; query < end * sharing_; query += max_queries) {
          const int count = std::min(max_queries, end * sharing_ - query);
          const int first_segment = first_seen(rows[query / sharing_]) / segment_size;
          const int segments =
              last_seen(rows[(query + count - 1) / sharing_]) / segment_size + 1 - first_segment;
          tiles_.push_back({head, query, count, first_segment, segments, tasks, partials, segments});
          tasks += segments;
          partials += size_t(segments) * count;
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
  /// Queries are numbered by row, and then among the heads that share a head of the cache.
  struct Tile {
    int kv_head;
    int first_query;
    int count;
    int first_segment;
    int segments;
    int first_task;  // If split, as are the next two.
    size_t first_partial;
    int segments_left;
  };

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
    work_.kernels.attention.attend(job, first_segment, first_segment + segments, partials,
                                   work_.scratch.of_thread(thread));
  }

  void run_whole(const Tile& tile, int thread) const {
    Partial partials[max_queries];
    for (int i = 0; i < tile.count; ++i) partials[i] = {.mixed = result(tile, i)};
    attend(tile, tile.first_segment, tile.segments, partials, thread);
    for (int i = 0; i < tile.count; ++i) finish(partials[i], tile, i);
  }

  void run_segment(Tile& tile, int segment, int thread) const {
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

  void finish(const Partial& whole, const Tile& tile, int i) const {
    float sink = op_.sinks.empty() ? 0 : std::exp(op_.sinks[head_of(tile, i)] - whole.top);
    if (op_.query_bias) sink += std::exp(*own_part(3, tile, i, 1) - whole.top);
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
};

}  // namespace

std::unique_ptr<Step> attention_step(Workspace& work, plan::NodeId id) {
  return std::make_unique<AttentionStep>(work, id);
}

}  // namespace norma::cpu
