#pragma once

// What tests need to run a back end and compare its outputs.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/paths.h"
#include "plan/plan.h"

namespace norma::testing {

using Compile = std::unique_ptr<plan::Backend> (*)(plan::Plan, const plan::BackendOptions&);

inline plan::BackendOptions exact_options() {
  return {.batch_size = 512,
          .context = 256,
          .sequences = 3,
          .pages = 12,
          .key_type = plan::CacheType::F32,
          .value_type = plan::CacheType::F32};
}

/// Infinite if the sizes differ or a value is NaN.
inline double largest_difference(std::span<const float> a, std::span<const float> b) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (a.size() != b.size()) return infinity;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i])
      largest = std::isnan(a[i] - b[i]) ? infinity : std::max(largest, std::abs(double{a[i]} - b[i]));
  }
  return largest;
}

}  // namespace norma::testing
