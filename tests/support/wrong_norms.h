#pragma once

#include "base/match.h"
#include "plan/ops.h"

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

}  // namespace norma::testing
