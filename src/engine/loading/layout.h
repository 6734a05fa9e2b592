#pragma once

#include <climits>
#include <vector>

#include "engine/loading/tensor_overrides.h"
#include "plan/partition.h"

namespace norma::engine {

/// Where a model's layers and experts run.
struct Layout {
  static constexpr int all_experts = INT_MAX;

  struct Layer {
    size_t place = host_place;
    int experts = all_experts;  // So many of its first run there too, and the others on the host.
  };

  std::vector<plan::Device*> devices;  // By place.
  std::vector<Layer> layers;           // The head comes last.

  /// All at one place.
  static Layout whole(const plan::Plan& plan, std::vector<plan::Device*> devices, size_t place);

  bool uses(size_t place) const;
  bool uses_gpu() const;
};

/// Each node's index in Layout::layers, if those are `count`.
std::vector<int> layers_of_nodes(const plan::Plan& plan, size_t count);

/// The plan cut as the layout says, but for the matrices that the options override and the ops that a device
/// does not support. A part of the plan for which the layout was made will do too.
plan::Partition arranged(const plan::Plan& plan, const Layout& layout, const PlacementOptions& options);

/// What a GPU would run if it supported every op.
plan::Plan meant_for(size_t place, const plan::Plan& plan, const Layout& layout,
                     const PlacementOptions& options);

/// So many of the last layers, or -1 for all, go to the GPU, but for the ops that it does not support.
plan::Partition split_by_layers(const plan::Plan& plan, int layers, plan::Device& host, plan::Device& gpu);

}  // namespace norma::engine
