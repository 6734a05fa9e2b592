#pragma once

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

/// Writes the positions of the best scores in ascending order. `spare` has room for the scores.
void choose_best(std::span<const float> scores, std::span<float> chosen, float* spare);

/// For a SelectKeys.
std::unique_ptr<Step> selection_step(Workspace& work, plan::NodeId id);

/// For an Attention whose mask is Selected. Its time depends on the keys selected, not on the context.
std::unique_ptr<Step> sparse_attention_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cpu
