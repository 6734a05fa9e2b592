#pragma once

// Kimi Delta Attention: a gated delta net in which each row of the state decays at its own pace.

#include "blocks/norm.h"

namespace norma::blocks {

/// What models compute in their own ways. Each gate has kda_width() values.
struct KdaGates {
  Value forget;
  Value output;
  plan::Floats decay;                  // For each head, -exp(A_log).
  float lower_bound = 0;               // As in GatedDelta.
  bool llama_cpp_has_epsilon = false;  // That of the rule, for which it otherwise takes the norms'.
};

/// "attention.head_count" heads of "kda.head_dim" values.
int kda_width(Builder layer);

/// "<name>" x + "ssm_dt.bias".
Value kda_forget_gate(Builder layer, std::string_view name, Value x);

/// "kda.gate_lower_bound", or 0 if the model has none.
float kda_lower_bound(Builder b);

/// From the layer's input to "attn_output".
Value kda(Builder layer, Value x, const NormStyle& norm, KdaGates gates);

}  // namespace norma::blocks
