#pragma once

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

std::unique_ptr<Step> attention_step(Workspace& work, plan::NodeId id);

/// Follows an attention_step(), and finishes the rows of trees that are off their trunks.
std::unique_ptr<Step> branches_step(Step& attention);

}  // namespace norma::cpu
