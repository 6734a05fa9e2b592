#pragma once

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

/// Whether it is a tower's, over all of a view. A text or a window is too short to repay any rounding.
bool rounds_patches(const Workspace& work, const plan::FullAttention& op);

/// Such an op through the decoder's kernel, whose 16-bit integers multiply twice as fast as floats.
std::unique_ptr<Step> patch_attention_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cpu
