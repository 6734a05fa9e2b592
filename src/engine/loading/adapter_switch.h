#pragma once

// Adapters that each sequence scales in its own way, in one batch and on one copy of the weights.

#include <memory>

#include "engine/loading/load_options.h"

namespace norma::engine {

/// Whether the options ask for that, and the plan allows it.
bool switches_adapters(const plan::Plan& plan, const LoadOptions& options);

/// The plan with all of the options' adapters. Each that can be switched adds an input.
plan::Plan with_adapters(plan::Plan plan, const LoadOptions& options);

/// Fills those inputs from the spans' `adapter_scales`.
std::unique_ptr<plan::Backend> switching(std::vector<Adapter> adapters,
                                         std::unique_ptr<plan::Backend> backend);

}  // namespace norma::engine
