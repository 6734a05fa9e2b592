#pragma once

#include <memory>

#include "plan/backend.h"
#include "plan/footprint.h"
#include "plan/plan.h"

namespace norma::cuda {

class Runtime;
struct DeviceInfo;

/// Of device memory. `weights` also has the buffers and every sequence's state: all but the pages.
plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options);

/// The same, with room for graphs and for what that device rounds allocations up by.
plan::Footprint footprint_on(const DeviceInfo& device, const plan::Plan& plan,
                             const plan::BackendOptions& options);

std::unique_ptr<plan::Backend> compile_on(std::shared_ptr<Runtime> runtime, plan::Plan plan,
                                          const plan::BackendOptions& options);

/// As Device::compile_together().
std::vector<std::unique_ptr<plan::Backend>> compile_together_on(const std::shared_ptr<Runtime>& runtime,
                                                                std::vector<plan::Plan> plans,
                                                                const plan::BackendOptions& options);

}  // namespace norma::cuda
