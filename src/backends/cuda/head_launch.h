#pragma once

#include "backends/cuda/workspace.h"

namespace norma::cuda {

/// Whether a row's node works on each head apart: a rotation, a cache's write, or a norm of heads.
bool works_on_heads(const Workspace& work, plan::NodeId id);

/// It lacks only the number of rows.
Launch launch_of(HeadPaths kernel);

/// Completes a launch of rows or of heads.
Launch for_rows(Launch launch, int rows, const DeviceInfo& device);

/// Gathers such nodes into one launch. A value that only the next of them reads is never written.
class HeadLaunch {
 public:
  HeadLaunch(Workspace& work, plan::Rows rows) : work_(work), kernel_{work.batch.view(rows)} {}

  /// False if there is no room for it, or if it would have to wait for a path.
  bool take(plan::NodeId id);

  Launch launch() const { return launch_of(kernel_); }

 private:
  Workspace& work_;
  HeadPaths kernel_;
  std::vector<plan::NodeId> ends_;  // Of each path.
  std::optional<bool> stores_in_slots_;
};

}  // namespace norma::cuda
