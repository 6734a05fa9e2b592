#pragma once

// plan::fuse()'s stages, with more moved into the products, since on a GPU each stage costs a launch.

#include <optional>
#include <variant>
#include <vector>

#include "plan/fusion.h"

namespace norma::gpu {

/// result = function(clamp(first)) * second + addend. Only `result` is kept in memory.
struct FusedOutput {
  plan::NodeId result;
  plan::NodeId first;
  std::optional<plan::NodeId> second = {};
  std::optional<plan::Activation> function = {};
  std::optional<plan::Clamp> clamp = {};
  std::optional<plan::NodeId> addend = {};
};

/// Products of the same vectors: `source`, or else its `norm`.
struct FusedProduct {
  plan::NodeId source;
  std::optional<plan::NodeId> norm;
  std::optional<plan::NodeId> choices;
  std::vector<FusedOutput> outputs;
};

struct Stage {
  plan::Rows rows;
  std::variant<plan::RowStage, FusedProduct, plan::SequenceStage> work;
};

/// A source, or an EmbedNgrams. The host puts its rows in place.
bool is_made_by_host(const plan::Op& op);

/// What the host makes is in no stage, and has no lifetime.
struct Stages {
  std::vector<Stage> stages;
  std::vector<std::optional<plan::Lifetime>> lifetimes;
};

Stages stages_of(const plan::Plan& plan);

/// Splits nodes into lists that share no values but their inputs, each in the order given.
std::vector<std::vector<plan::NodeId>> chains_among(const plan::Plan& plan,
                                                    std::span<const plan::NodeId> nodes);

}  // namespace norma::gpu
