#pragma once

#include <cstdint>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::plan {

/// About how many bytes a plan needs.
struct Footprint {
  uint64_t weights;
  uint64_t page;      // Of the KV cache.
  uint64_t sequence;  // Of recurrent state.
};

Footprint footprint(const Plan& plan, const BackendOptions& options);

}  // namespace norma::plan
