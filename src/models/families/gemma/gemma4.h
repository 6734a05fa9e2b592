#pragma once

// The parts of a Gemma 4 layer that its assistant shares.

#include <optional>

#include "blocks/attention.h"
#include "models/checkpoint.h"

namespace norma::models {

/// Whether the layer has a window, which also decides its heads and their rotation.
bool gemma4_is_local(plan::Builder layer);
blocks::Heads gemma4_heads(plan::Builder layer);
blocks::RopeStyle gemma4_rope(plan::Builder layer);

/// Those of a layer that reads another's cache, normed and rotated.
plan::Value gemma4_queries(plan::Builder layer, plan::Value x, const blocks::RopeStyle& rope);

/// The layer's result, from its input and its attention's heads.
plan::Value gemma4_after_attention(plan::Builder layer, plan::Value x, plan::Value heads,
                                   std::optional<plan::Value> layer_inputs = {});

void map_gemma4(Mapping& m);

}  // namespace norma::models
