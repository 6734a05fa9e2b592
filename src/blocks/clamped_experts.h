#pragma once

// Experts whose SwiGLU has a limit, as in DeepSeek V4.

#include "blocks/shared_experts.h"

namespace norma::blocks {

/// The weighted sum of the chosen experts, under "swiglu_clamp_exp" if the file has it.
Value clamped_experts(Builder layer, Value x, Value choices);

/// The shared experts, under "swiglu_clamp_shexp", or else under the routed ones' limit.
Value clamped_shared_experts(Builder layer, Value x);

/// A dense layer's FFN, under the shared experts' limit.
Value clamped_ffn(Builder layer, Value x);

/// Experts scored by sqrt(softplus(logit)), which "expert_gating_func" must state.
plan::Route root_of_softplus_routing(Builder layer);

}  // namespace norma::blocks
