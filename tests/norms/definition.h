#pragma once

// The norms as they are defined, in extended precision, and seeded inputs for them.

#include <cfloat>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "norma/norm.h"
#include "plan/ops.h"

namespace norma::testing {

using plan::Floats;
using Exact = std::vector<long double>;
static_assert(LDBL_MANT_DIG >= 64);

constexpr double norm_bound = 1e-6;

/// A norm other than the identity. `weight` and `bias` may be empty.
struct Definition {
  bool centred;
  float epsilon;
  Floats weight;
  Floats bias;
  Gain gain = Gain::Weight;

  Norm norm() const {
    if (weight.empty()) return centred ? Norm{LayerNorm{epsilon}} : RmsNorm{epsilon};
    if (bias.empty())
      return centred ? Norm{WeightedLayerNorm{epsilon, weight}} : WeightedRmsNorm{epsilon, weight};
    return centred ? Norm{BiasedLayerNorm{epsilon, weight, bias}} : BiasedRmsNorm{epsilon, weight, bias};
  }

  /// Of each run of `size` values. 0 / 0 counts as 0.
  Exact operator()(const Floats& x, size_t size) const {
    Exact y(x.begin(), x.end());
    for (long double* row = y.data(); row < y.data() + y.size(); row += size) {
      long double sum = 0;
      long double squares = 0;
      for (size_t i = 0; centred && i < size; ++i) sum += row[i];
      for (size_t i = 0; i < size; ++i) row[i] -= sum / size;
      for (size_t i = 0; i < size; ++i) squares += row[i] * row[i];
      const long double spread = std::sqrt(squares / size + epsilon);
      for (size_t i = 0; spread != 0 && i < size; ++i) row[i] /= spread;
    }
    for (size_t i = 0; i < y.size(); ++i) {
      if (!weight.empty()) y[i] *= (gain == Gain::OnePlusWeight ? 1.0L : 0.0L) + weight[i % weight.size()];
      if (!bias.empty()) y[i] += bias[i % bias.size()];
    }
    return y;
  }
};

/// The largest error, absolute up to 1 and relative above. Infinite if an output is not finite.
inline double norm_error(const Floats& got, const Exact& wanted) {
  long double largest = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(got.at(i))) return INFINITY;
    largest = std::max(largest, std::abs(got[i] - wanted[i]) / std::max(1.0L, std::abs(wanted[i])));
  }
  return static_cast<double>(largest);
}

class NormInputs {
 public:
  int integer(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  /// Evenly spread over the orders of magnitude.
  double magnitude(double low, double high) { return low * std::pow(high / low, (1 + signed_unit()) / 2); }

  /// Within `reach` of `centre`, and finite.
  Floats around(size_t count, double centre, double reach) {
    Floats values(count);
    for (float& value : values)
      value = static_cast<float>(std::clamp<double>(centre + reach * signed_unit(), -FLT_MAX, FLT_MAX));
    return values;
  }

  /// The six kinds other than the identity, with parameters up to `reach` in magnitude.
  std::vector<Definition> kinds(size_t parameters, float epsilon, double reach = 1) {
    std::vector<Definition> all;
    for (const bool centred : {false, true}) {
      all.push_back({centred, epsilon});
      all.push_back({centred, epsilon, around(parameters, 0, reach)});
      all.push_back({centred, epsilon, around(parameters, 0, reach), around(parameters, 0, reach)});
    }
    return all;
  }

 private:
  double signed_unit() { return std::ldexp(static_cast<double>(random_()), -31) - 1; }

  std::mt19937 random_{3};  // NOLINT(cert-msc51-cpp)
};

}  // namespace norma::testing
