#pragma once

// The steps whose state belongs to a sequence. A task takes a part of that state through a span's tokens in
// order, so it does the same arithmetic wherever the spans begin and end.

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/workspace.h"

namespace norma::cpu {

std::unique_ptr<Step> convolution_step(Workspace& work, plan::NodeId id);
std::unique_ptr<Step> ngram_step(Workspace& work, plan::NodeId id);
std::unique_ptr<Step> pooling_step(Workspace& work, plan::NodeId id);
std::unique_ptr<Step> delta_step(Workspace& work, plan::NodeId id);
std::unique_ptr<Step> scan_step(Workspace& work, plan::NodeId id);
std::unique_ptr<Step> linear_attention_step(Workspace& work, plan::NodeId id);

}  // namespace norma::cpu
