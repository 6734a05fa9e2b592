#pragma once

#include "engine/model.h"
#include "plan/split.h"

namespace norma::engine {

/// Of a GPU's memory beyond the weights, what the KV cache leaves is for graphs and for a draft model.
constexpr uint64_t room_for_cache(uint64_t beyond_weights) { return beyond_weights / 5 * 4; }

/// Cpu, Reference or Cuda: Auto is Cuda if there is a GPU to use, and nothing else was asked for that needs
/// the CPU.
BackendKind settled_backend(const ModelOptions& options);

/// The plan with so many of its last layers, or -1 for all, in `last`. `first` has no nodes if that leaves
/// none.
plan::Split split_for_gpu(const plan::Plan& plan, int layers);

/// How many layers go to the GPU: 0 for none, or -1 for all. Unless told, Auto takes as many as leave room
/// for the cache that was asked for, or else for 4,096 tokens.
int layers_on_gpu(const plan::Plan& plan, const ModelOptions& options);

}  // namespace norma::engine
