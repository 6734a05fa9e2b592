#pragma once

// Block-sparse attention.

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

/// For a RankBlocks.
std::unique_ptr<Step> ranking_step(Workspace& work, plan::NodeId id);

/// For an Attention whose mask is RankedBlocks. It reads only those blocks, where they lie in the cache.
std::unique_ptr<Step> ranked_attention_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cpu
