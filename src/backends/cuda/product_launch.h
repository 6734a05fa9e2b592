#pragma once

// Chooses the kernels for a product's entries. Every choice gives the same bits.

#include "backends/cuda/workspace.h"

namespace norma::cuda {

/// `experts` is 0 for plain products. The product has an entry for each of the `rows`, or one for each
/// choice.
void launch_product(const Workspace& work, const Product& product, int experts, int rows, Runtime& runtime);

/// Reserves all that launches of up to a whole batch need. The product has the entries of one row.
void reserve_for(Workspace& work, const Product& product, int experts);

}  // namespace norma::cuda
