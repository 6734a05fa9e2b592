#pragma once

#include <span>

#include "plan/ops.h"

namespace norma::plan {

constexpr int max_experts = 2048;

/// Computes one row of a Route. Of equal scores the lower index wins. It allocates nothing.
void choose_experts(const Route& route, std::span<const float> logits, float* choices);

}  // namespace norma::plan
