#pragma once

#include "models/checkpoint.h"

namespace norma::models {

/// What DeepSeek's models and their relatives share: latent attention, and routed and shared experts.
void map_deepseek(Mapping& m);

/// The indexer that chooses which keys attention sees.
void map_indexer(Mapping& m);

}  // namespace norma::models
