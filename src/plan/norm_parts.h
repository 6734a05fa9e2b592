#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/match.h"
#include "norma/norm_kinds.h"
#include "plan/kernel_terms.h"

namespace norma::plan {

/// The one place that turns kinds into arithmetic. The identity has no parts. They point into `norm`.
inline std::optional<NormParts> parts_of(const Norm& norm) {
  using Parts = std::optional<NormParts>;
  const auto length = [](const std::vector<float>& weight) { return static_cast<int>(weight.size()); };
  const auto largest = [](const std::vector<float>& bias) {
    float most = 0;
    for (const float value : bias) most = std::max(most, std::abs(value));
    return most;
  };
  return match(
      norm, [](const NoNorm&) { return Parts{}; }, [](const RmsNorm& n) { return Parts{{false, n.epsilon}}; },
      [&](const WeightedRmsNorm& n) {
        return Parts{{false, n.epsilon, n.weight.data(), nullptr, length(n.weight)}};
      },
      [&](const BiasedRmsNorm& n) {
        return Parts{{false, n.epsilon, n.weight.data(), n.bias.data(), length(n.weight), largest(n.bias)}};
      },
      [](const LayerNorm& n) { return Parts{{true, n.epsilon}}; },
      [&](const WeightedLayerNorm& n) {
        return Parts{{true, n.epsilon, n.weight.data(), nullptr, length(n.weight)}};
      },
      [&](const BiasedLayerNorm& n) {
        return Parts{{true, n.epsilon, n.weight.data(), n.bias.data(), length(n.weight), largest(n.bias)}};
      });
}

}  // namespace norma::plan
