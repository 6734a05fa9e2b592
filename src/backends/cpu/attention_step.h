#pragma once

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

std::unique_ptr<Step> attention_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cpu
