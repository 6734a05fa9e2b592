#pragma once

// A span of guesses is a tree, whose rows may share positions. Here is what its steps have in common.
//
//   index     0   1   2   3   4   5      0 - 1 - 2      the trunk, which is in the cache as any span is
//   parent        0   1   0   3   1      |   + - 5      a branch
//   position  p  +1  +2  +1  +2  +2      + - 3 - 4      another

#include <functional>
#include <vector>

#include "backends/cpu/places.h"
#include "backends/cpu/thread_pool.h"
#include "plan/batch.h"

namespace norma::cpu {

/// Whether each op that reads other tokens has a step for trees.
bool can_run_trees(const plan::Plan& plan);

/// Calls `body(first, count)` for each run of consecutive rows from the root, which is left out, to `last`.
void for_each_run(const plan::Batch& batch, const plan::Row& last, auto body) {
  const std::span<const plan::Row> rows = batch.rows(plan::Rows::All);
  std::array<int, plan::max_tree_batch> path;
  int length = 0;
  for (const plan::Row* row = &last; row->among_span > 0; row = &rows[row->parent()])
    path[length++] = row->among_all;
  while (length > 0) {
    const int first = path[--length];
    int count = 1;
    for (; length > 0 && path[length - 1] == first + count; --length) ++count;
    body(first, count);
  }
}

/// Holds what the guesses would add to caches and states, and adds it for those that were right.
class Trees final : public Step {
 public:
  /// Brings one part of some state to the end of the path that `last` ends.
  using Keeper = std::function<void(const plan::Row& last, int part, int thread)>;

  explicit Trees(const plan::Batch& batch) : batch_(batch) { kept_.reserve(plan::max_tree_batch); }

  /// Room for a value's rows in Rows::All, which lasts until the next batch.
  Place room(size_t width);

  /// A cache already has the trunk.
  void add_cache(Keeper keeper) { add(1, true, std::move(keeper)); }
  void add_state(int parts, Keeper keeper) { add(parts, false, std::move(keeper)); }

  /// As Backend::keep(). Returns whether the step then has anything to do.
  bool choose(std::span<const int> last);

  int prepare() override { return static_cast<int>(kept_.size()) * parts_; }
  void run(int first_task, int end_task, int thread) override;

 private:
  struct Holder {
    int first_part;
    bool has_trunk;
    Keeper keep;
  };

  void add(int parts, bool has_trunk, Keeper keeper);

  const plan::Batch& batch_;
  std::vector<Memory> rooms_;
  std::vector<Holder> holders_;
  int parts_ = 0;
  bool has_state_ = false;
  std::vector<const plan::Row*> kept_;
};

}  // namespace norma::cpu
