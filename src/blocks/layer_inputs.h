#pragma once

// Gemma's per-layer embeddings.

#include "blocks/norm.h"

namespace norma::blocks {

/// `size` values for each layer, end to end.
Value layer_inputs(Builder b, Value embedding, int size, const NormStyle& norm);

/// What a layer adds to the residual: its share of the inputs, gated by x.
Value gated_layer_input(Builder layer, Value inputs, Value x, const NormStyle& norm);

}  // namespace norma::blocks
