#pragma once

#include <algorithm>
#include <atomic>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

/// A step that scores keys for each row, and then chooses among them. A task is a row. When rows are too few
/// to occupy the threads, it is a share of a row's keys, and the thread that finishes a row's last share
/// chooses.
class ChoosingStep : public Step {
 public:
  int prepare() final {
    const int rows = work_.batch.count(node_.rows);
    shares_ = rows < work_.options.threads ? work_.options.threads : 1;
    std::ranges::fill(shares_left_, shares_);
    return rows * shares_;
  }

  void run(int first_task, int end_task, int thread) final {
    for (int task = first_task; task < end_task; ++task) run_share(task / shares_, task % shares_, thread);
  }

 protected:
  ChoosingStep(Workspace& work, plan::NodeId id, size_t scores_in_row)
      : work_(work),
        node_(work.plan.nodes[id]),
        out_(work.places[id]),
        scores_in_row_(scores_in_row),
        shares_left_(work.options.threads) {
    work.scratch.reserve_shared(work.options.threads * scores_in_row * sizeof(float));
  }

  virtual void run_share(int row, int share, int thread) = 0;

  int shares() const { return shares_; }

  /// Where all the shares of a row put their scores.
  float* scores_of(int row, int thread) const {
    return reinterpret_cast<float*>(work_.scratch.shared()) + (shares_ == 1 ? thread : row) * scores_in_row_;
  }

  /// Returns whether that was the row's last.
  bool finish_share(int row) { return shares_ == 1 || --std::atomic_ref(shares_left_[row]) == 0; }

  const Workspace& work_;
  const plan::Node& node_;
  Place out_;

 private:
  size_t scores_in_row_;
  int shares_ = 1;
  std::vector<int> shares_left_;  // For each row, when they are shared.
};

}  // namespace norma::cpu
