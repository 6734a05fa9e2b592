#pragma once

// Routed experts, which hold most of a model's bytes and do little of its work.

#include <span>
#include <vector>

#include "plan/plan.h"

namespace norma::plan {

/// The nodes from the first products of a token's chosen experts to their weighted sum.
struct ExpertBlock {
  std::vector<NodeId> nodes;  // They ascend, and the last is the MixExperts.
  NodeId choices;
  int count;
  int used;

  /// Whether all of it follows the one choice, and nothing else reads from within it.
  bool can_be_divided;
};

std::vector<ExpertBlock> expert_blocks(const Plan& plan);

/// So many of a block's first experts stay at its nodes' places.
struct Division {
  ExpertBlock block;
  int kept;
};

/// Gives the other experts of each block to the place `host`, and adds the two sums. The host skips the
/// choices that are not its own. The other device needs no such kernel: it gives them to its first expert,
/// with a weight of 0. `places` has one for each node, before and after.
Plan with_experts_divided(const Plan& plan, std::span<const Division> divisions, size_t host,
                          std::vector<size_t>& places);

}  // namespace norma::plan
