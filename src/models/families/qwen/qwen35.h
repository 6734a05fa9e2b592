#pragma once

// The parts of Qwen 3.5 that later models keep.

#include <optional>

#include "blocks/norm.h"
#include "blocks/rope.h"
#include "models/checkpoint.h"

namespace norma::models {

/// Gated attention. With a selection it sees only those keys.
plan::Value qwen35_attention(plan::Builder layer, plan::Value x, const blocks::NormStyle& norm,
                             const blocks::RopeStyle& rope, std::optional<plan::Value> selection = {});

/// Whether the layer has a delta net in place of attention.
bool qwen35_is_recurrent(plan::Builder layer);

plan::Value qwen35_experts(plan::Builder layer, plan::Value x);

void map_qwen35moe(Mapping& m);

}  // namespace norma::models
