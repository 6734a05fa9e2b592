#pragma once

// How the ops that select keys choose, once they have their scores.

#include <span>
#include <vector>

#include "plan/ops.h"

namespace norma::reference {

/// The `count` indices of the highest scores, ascending. Of equal scores the earlier wins.
std::vector<int> best_indices(std::span<const double> scores, size_t count);

// These have `width` columns, which are NaN if a score is, since no order then exists.

/// `scores` has one for each finished block up to `position`.
plan::Floats select_keys(const plan::SelectKeys& op, std::span<const double> scores, int position, int width);

/// `scores` has one for each of the `blocks`.
plan::Floats select_blocks(const plan::SelectBlocks& op, std::span<const double> scores,
                           std::span<const int> blocks, int width);

}  // namespace norma::reference
