#pragma once

// What a loaded model still needs of its files.

#include <memory>

#include "engine/loading/load_options.h"

namespace norma::engine {

struct LoadedPlan {
  const plan::Plan& plan;
  plan::HostWeights host;
  bool is_whole = true;  // One machine's share of a model needs none of the file's other tensors.
};

/// Obeys `options.mmap` and `options.mlock`. A GPU has copied whatever else the plan multiplies.
void hold_in_memory(std::span<const LoadedPlan> loaded, const LoadOptions& options);

/// The same back end, but a batch fails once `file` has changed.
std::unique_ptr<plan::Backend> watching(std::shared_ptr<const gguf::File> file,
                                        std::unique_ptr<plan::Backend> backend);

}  // namespace norma::engine
