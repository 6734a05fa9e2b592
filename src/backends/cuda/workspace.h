#pragma once

#include <map>

#include "backends/cuda/runtime.h"
#include "backends/gpu/window_pool.h"
#include "backends/gpu/workspace.h"

namespace norma::cuda {

/// Launches the kernels of a stage. Its rows are at least one.
using Step = std::function<void(const Shape&, Runtime&)>;

/// All that a plan has on the device.
class Workspace : public gpu::Workspace {
 public:
  /// With no runtime it only counts the bytes.
  Workspace(Runtime* runtime, const plan::Plan& its_plan, const Stages& stages,
            const plan::BackendOptions& its_options, std::byte* shared = nullptr);

  const Cache& cache(plan::NodeId store) const { return caches_.at(store); }
  const std::map<plan::NodeId, Cache>& caches() const { return caches_; }
  const BlockCache& blocks(plan::NodeId store) const { return block_caches_.at(store); }
  const std::map<plan::NodeId, BlockCache>& block_caches() const { return block_caches_; }

  /// With the table of pages that a StoreKv's cache has.
  BatchView view_for(plan::NodeId store, plan::Rows which) const {
    return cache(store).is_in_slots ? windows.view(batch.view(which)) : batch.view(which);
  }

  /// Each token's cosines and sines, which the kernels of turns() make at the start of a step.
  Place turns_for(const plan::Rope& op);
  const std::vector<std::pair<const plan::Rope*, Turns>>& turns() const { return turns_; }

  /// Holds a FullAttention's keys and values while it runs.
  Cache passing_cache(int heads, int size);

  /// Once every step is made.
  void allocate_scratch();

  WindowPool windows;
  Scratch scratch;
  Scratch units;
  Scratch slice_sums;
  Scratch groups;
  Scratch sorted;

 private:
  Cache new_cache(const plan::StoreKv& op, plan::CacheForm form, int pages);
  BlockCache new_cache(const plan::StoreBlocks& op);

  std::map<plan::NodeId, Cache> caches_;
  std::map<plan::NodeId, BlockCache> block_caches_;
  std::map<std::pair<int, int>, Cache> passing_caches_;
  std::vector<std::pair<const plan::Rope*, Turns>> turns_;
};

Step row_step(Workspace& work, plan::Rows rows, const plan::RowStage& stage);
Step product_step(Workspace& work, plan::Rows rows, const FusedProduct& stage);
Step sequence_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cuda
