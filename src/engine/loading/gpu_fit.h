#pragma once

// How much of a model its GPUs can hold.

#include "engine/loading/layout.h"
#include "engine/loading/load_options.h"

namespace norma::engine {

/// The number of the only GPU that may be used, if the options allow just one.
std::optional<size_t> sole_gpu(const PlacementOptions& options);

/// For the place of each of the `devices`, the bytes that a model may take there. The host has none.
std::vector<uint64_t> rooms_on(std::span<plan::Device* const> devices, const LoadOptions& options);

/// Whether the options leave it to the GPUs' memory how much goes there.
bool is_fitted(const LoadOptions& options);

/// The options' layout on the host and the GPUs that follow it in `devices`. If it is_fitted(), they get
/// attention, dense weights and the cache first, and then as many experts as fit, from the last layer's on.
Layout fitted_layout(const plan::Plan& plan, std::vector<plan::Device*> devices, const LoadOptions& options);

/// Settles the pages and the context, which start as the host's. A GPU takes its cache whole at the start.
void fit_cache_to_gpus(plan::BackendOptions& sizes, const plan::Partition& partition,
                       const LoadOptions& options);

}  // namespace norma::engine
