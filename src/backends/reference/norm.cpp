#include "backends/reference/norm.h"

#include <cmath>

namespace norma::reference {

void normalize(const Norm& norm, int size, std::span<const float> x, std::span<float> out) {
  if (const auto parts = plan::parts_of(norm)) return normalize(*parts, size, x, out);
  for (size_t i = 0; i < x.size(); ++i) out[i] = x[i];
}

void normalize(const plan::NormParts& norm, int size, std::span<const float> x, std::span<float> out) {
  for (size_t first = 0; first < x.size(); first += size) {
    const auto run = x.subspan(first, size);
    double origin = 0;  // The mean is measured from here, which keeps its digits in a row far from zero.
    double mean = 0;
    if (norm.centred) {
      origin = run[0];
      for (const double value : run) mean += value - origin;
      mean /= size;
    }
    const auto deviation = [=](double value) { return value - origin - mean; };
    double variance = 0;
    for (const double value : run) variance += deviation(value) * deviation(value);
    const double spread = std::sqrt(variance / size + norm.epsilon);

    for (size_t i = first; i < first + size; ++i) {
      double y = spread == 0 ? 0 : deviation(x[i]) / spread;
      if (norm.weight != nullptr) y *= (norm.one_plus_weight ? 1.0 : 0.0) + norm.weight[i % norm.parameters];
      if (norm.bias != nullptr) y += norm.bias[i % norm.parameters];
      out[i] = static_cast<float>(y);
    }
  }
}

}  // namespace norma::reference
