#pragma once

// One token's step of each op that has recurrent state.

#include "plan/ops.h"

namespace norma::reference {

double softplus(double x);

/// `history` holds the rows of the tokens before this one, oldest first.
plan::Floats convolve(const plan::CausalConv& op, const plan::Floats& x, plan::Floats& history);

/// `place` is the token's in its block. For each column, `state` holds the block's highest gate so far, and
/// the sums of the weights and of the weighted values, with weights relative to that gate's.
plan::Floats pool(const plan::PoolBlocks& op, int place, const plan::Floats& x, const plan::Floats& gates,
                  plan::Floats& state);

/// `state` holds each head's matrix, with a row for each element of a key.
plan::Floats apply_delta_rule(const plan::GatedDelta& op, const plan::Floats& qkv, const plan::Floats& alpha,
                              const plan::Floats& beta, plan::Floats& state);

/// `state` holds a column after a column.
plan::Floats scan(const plan::SelectiveScan& op, const plan::Floats& xbc, const plan::Floats& steps,
                  plan::Floats& state);

/// `inputs` are the op's, and `state` holds a column after a column.
plan::Floats attend_linearly(const plan::LinearAttention& op, const std::vector<plan::Floats>& inputs,
                             plan::Floats& state);

}  // namespace norma::reference
