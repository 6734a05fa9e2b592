#include "backends/reference/norm.h"

#include <cmath>

#include "plan/norm_parts.h"

namespace norma::reference {

void normalize(const Norm& norm, int size, std::span<const float> x, std::span<float> out) {
  const auto parts = plan::parts_of(norm);
  if (!parts) {
    for (size_t i = 0; i < x.size(); ++i) out[i] = x[i];
    return;
  }
  for (size_t first = 0; first < x.size(); first += size) {
    const auto run = x.subspan(first, size);
    double mean = 0;
    if (parts->centred) {
      for (const double value : run) mean += value;
      mean /= size;
    }
    double variance = 0;
    for (const double value : run) variance += (value - mean) * (value - mean);
    const double spread = std::sqrt(variance / size + parts->epsilon);

    for (size_t i = first; i < first + size; ++i) {
      double y = spread == 0 ? 0 : (x[i] - mean) / spread;
      if (parts->weight != nullptr) y *= parts->weight[i % parts->parameters];
      if (parts->bias != nullptr) y += parts->bias[i % parts->parameters];
      out[i] = static_cast<float>(y);
    }
  }
}

}  // namespace norma::reference
