#pragma once

#include "blocks/norm.h"

namespace norma::blocks {

/// A gated delta net, from its input to "ssm_out". It stands where attention would, with a state of fixed
/// size.
Value delta_net(Builder layer, Value x, const NormStyle& norm);

/// What is added to the squared lengths of queries and keys. llama.cpp mostly takes the norms' instead.
constexpr float published_length_epsilon = 1e-6f;
float length_epsilon(Builder layer, const NormStyle& norm);

/// The same, with any function on its output's gate in place of the SiLU.
Value gated_delta_net(Builder layer, Value x, const NormStyle& norm, plan::Activation gating, float epsilon);

/// The first, in the layout in which the value heads that share a key head lie together.
Value grouped_delta_net(Builder layer, Value x, const NormStyle& norm);

}  // namespace norma::blocks
