#pragma once

#include "base/match.h"
#include "plan/plan.h"
#include "support/architectures.h"

namespace norma::testing {

/// LayerNorm for RMSNorm and the reverse, with the same epsilon and parameters.
inline Norm with_other_function(const plan::Normalize& op) {
  return match(
      op.norm, [](const NoNorm& n) -> Norm { return n; },
      [](const RmsNorm& n) -> Norm { return LayerNorm{n.epsilon}; },
      [](const LayerNorm& n) -> Norm { return RmsNorm{n.epsilon}; },
      [](const WeightedRmsNorm& n) -> Norm { return WeightedLayerNorm{n.epsilon, n.weight}; },
      [](const WeightedLayerNorm& n) -> Norm { return WeightedRmsNorm{n.epsilon, n.weight}; },
      [](const BiasedRmsNorm& n) -> Norm { return BiasedLayerNorm{n.epsilon, n.weight, n.bias}; },
      [](const BiasedLayerNorm& n) -> Norm { return BiasedRmsNorm{n.epsilon, n.weight, n.bias}; });
}

inline Norm no_norm(const plan::Normalize& /*op*/) { return NoNorm{}; }

/// Replaces the norm at one site of every layer.
inline plan::Plan with_norm(plan::Plan plan, const std::string& site,
                            Norm (*replacement)(const plan::Normalize&)) {
  for (plan::Node& node : plan.nodes) {
    auto* op = std::get_if<plan::Normalize>(&node.op);
    if (op != nullptr && in_any_layer(node.name) == site) op->norm = replacement(*op);
  }
  return plan;
}

}  // namespace norma::testing
