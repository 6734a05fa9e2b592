#pragma once

#include <span>

#include "plan/ops.h"

namespace norma::cpu {

/// Computes one row of a Route. It allocates nothing.
void choose_experts(const plan::Route& route, std::span<const float> logits, const float* given_experts,
                    float* choices);

}  // namespace norma::cpu
