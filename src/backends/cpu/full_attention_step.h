#pragma once

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

/// It reads keys and values where the products left them, so a text takes no page of any cache.
std::unique_ptr<Step> full_attention_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cpu
