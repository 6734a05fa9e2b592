#pragma once

#include "blocks/linear.h"

namespace norma::blocks {

using plan::Activation;

/// "ffn_down"(activation("ffn_gate" x) * "ffn_up" x).
Value gated_ffn(Builder layer, Value x, Activation activation, Presence bias = Presence::Never);

/// The choices of "ffn_gate_inp" among "expert_count" experts.
Value choose_experts(Builder layer, Value x, plan::Route route);

/// The weighted sum of the chosen experts, each a gated FFN of this width.
Value gated_experts(Builder layer, Value x, Value choices, Activation activation, int width);

}  // namespace norma::blocks
