#pragma once

#include "backends/vulkan/row_chains.h"

namespace norma::vulkan {

/// Its norm and the staging of its vectors join the chains that come just before it.
Step product_step(Workspace& work, const gpu::FusedProduct& stage, RowChains& before);

Step sequence_step(Workspace& work, plan::NodeId id);

}  // namespace norma::vulkan
