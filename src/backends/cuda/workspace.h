#pragma once

#include <map>

#include "backends/cuda/batch.h"
#include "backends/cuda/stages.h"

namespace norma::cuda {

/// Launches the kernels of a stage. Its rows are at least one.
using Step = std::function<void(const Shape&, Runtime&)>;

/// Memory that each step may use for as long as it runs. It is as large as the largest request.
class Scratch {
 public:
  void reserve(size_t bytes) { bytes_ = std::max(bytes_, bytes); }
  void allocate(Arena& arena) { data_ = arena.allocate<std::byte>(bytes_, "buffers"); }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  size_t bytes_ = 0;
  std::byte* data_ = nullptr;
};

/// All that a plan has on the device. Steps add to it while they are made.
class Workspace {
 public:
  /// With no runtime it only counts the bytes.
  Workspace(Runtime* runtime, const plan::Plan& its_plan, const Stages& stages,
            const plan::BackendOptions& its_options);

  const plan::Node& node(plan::NodeId id) const { return plan.nodes[id]; }
  Place place(plan::NodeId id) const { return places_[id]; }
  Place input(plan::NodeId id, int index) const { return places_[node(id).inputs[index]]; }
  const Cache& cache(plan::NodeId store) const { return caches_.at(store); }
  const std::map<plan::NodeId, Cache>& caches() const { return caches_; }
  const BlockCache& blocks(plan::NodeId store) const { return block_caches_.at(store); }
  const std::map<plan::NodeId, BlockCache>& block_caches() const { return block_caches_; }

  /// A row for each sequence, with the recurrent state that is on the device.
  Place states() const { return states_; }
  Place state_of(plan::NodeId id) const;

  PackedMatrix weights(const plan::Matrix& matrix);

  /// Null if there are none.
  const float* floats(std::span<const float> values) { return arena.copy_of(values); }

  /// With its parameters on the device. Nothing for the identity.
  std::optional<plan::NormParts> norm(const Norm& norm);

  /// Each token's cosines and sines, which the kernels of turns() make at the start of a step.
  Place turns_for(const plan::Rope& op);
  const std::vector<std::pair<const plan::Rope*, Turns>>& turns() const { return turns_; }

  /// Holds a FullAttention's keys and values while it runs.
  Cache passing_cache(int heads, int size);

  /// Once every step is made.
  void allocate_scratch();

  const plan::Plan& plan;
  const plan::BackendOptions options;
  const plan::Readers readers;
  Arena arena;
  Batch batch;
  Scratch scratch;
  Scratch units;
  Scratch slice_sums;
  Scratch groups;
  Scratch sorted;

 private:
  Place new_rows(int width);
  Cache new_cache(const plan::StoreKv& op, int pages);
  BlockCache new_cache(const plan::StoreBlocks& op);

  std::vector<Place> places_;
  std::map<plan::NodeId, Cache> caches_;
  std::map<plan::NodeId, BlockCache> block_caches_;
  std::map<std::pair<int, int>, Cache> passing_caches_;
  std::map<plan::Matrix, PackedMatrix> weights_;
  std::vector<std::pair<const plan::Rope*, Turns>> turns_;
  Place states_;
  std::map<plan::NodeId, int> state_offsets_;
};

Step row_step(Workspace& work, plan::Rows rows, const plan::RowStage& stage);
Step product_step(Workspace& work, plan::Rows rows, const FusedProduct& stage);
Step sequence_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cuda
