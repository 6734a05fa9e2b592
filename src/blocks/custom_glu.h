#pragma once

// Gated FFNs in which the gate and the values are joined by a model's own formula.

#include <functional>

#include "blocks/feed_forward.h"

namespace norma::blocks {

using CustomGlu = std::function<Value(Value gate, Value up)>;

/// "ffn_down<suffix>"(join("ffn_gate<suffix>" x, "ffn_up<suffix>" x)).
Value custom_ffn(Builder layer, Value x, const CustomGlu& join, int width, std::string_view suffix = "");

/// The weighted sum of the chosen experts, each such an FFN of "expert_feed_forward_length".
Value custom_experts(Builder layer, Value x, Value choices, const CustomGlu& join);

}  // namespace norma::blocks
