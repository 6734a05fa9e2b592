#pragma once

#include <variant>
#include <vector>

namespace norma {

// RMS kinds compute x / sqrt(mean(x^2) + epsilon). Layer kinds first subtract the mean, and their variance
// divides by n. The result is then multiplied by the weight, and the bias is added last.

struct NoNorm {};

struct RmsNorm {
  float epsilon;
};

struct WeightedRmsNorm {
  float epsilon;
  std::vector<float> weight;
};

struct BiasedRmsNorm {
  float epsilon;
  std::vector<float> weight;
  std::vector<float> bias;
};

struct LayerNorm {
  float epsilon;
};

struct WeightedLayerNorm {
  float epsilon;
  std::vector<float> weight;
};

struct BiasedLayerNorm {
  float epsilon;
  std::vector<float> weight;
  std::vector<float> bias;
};

/// A norm with exactly the parameters that its kind has.
using Norm = std::variant<NoNorm, RmsNorm, WeightedRmsNorm, BiasedRmsNorm, LayerNorm, WeightedLayerNorm,
                          BiasedLayerNorm>;

}  // namespace norma
