#pragma once

#include <memory>

#include "backends/cpu/kernels.h"
#include "plan/backend.h"
#include "plan/footprint.h"

namespace norma::cpu {

/// With the weights as this back end packs them.
plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options);

/// Runs a plan on threads. A token's outputs have the same bits in any batch and on any number of them.
std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options);

std::unique_ptr<plan::Backend> compile_with(const Kernels& kernels, plan::Plan plan,
                                            const plan::BackendOptions& options);

}  // namespace norma::cpu
