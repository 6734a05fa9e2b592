#pragma once

// Short formulas that are made of several ops.

#include "blocks/linear.h"

namespace norma::blocks {

Value plus(Builder b, Value x, float addend);
inline Value minus(Value a, Value b) { return a + b * -1; }
Value at_least(Value x, float least);
inline Value hyperbolic_tangent(Value x) { return soft_cap(x, 1); }

/// The squared length of each of the equal parts of x.
inline Value squared_lengths(Value x, int parts = 1) { return sum_parts(x * x, parts); }

/// The sum of the equal parts of x, each times its own one of `weights`.
Value weighted_sum(Value x, Value weights);

/// The two halves of what a plan::Route gives.
inline Value chosen_experts(Value choices) { return slice(choices, 0, choices.width / 2); }
inline Value chosen_weights(Value choices) { return slice(choices, choices.width / 2, choices.width / 2); }

/// gpt-oss's gate: g * sigmoid(1.702 g) * (u + 1), with g at most 7 and u within 7 of 0.
Value shifted_swiglu(Builder b, Value gate, Value up);

}  // namespace norma::blocks
