#pragma once

// The steps that read a StoreBlocks.

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

std::unique_ptr<Step> block_selection_step(Workspace& work, plan::NodeId id);
std::unique_ptr<Step> compressed_attention_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cpu
