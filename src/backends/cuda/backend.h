#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plan/backend.h"
#include "plan/footprint.h"
#include "plan/plan.h"

namespace norma::cuda {

class Runtime;
struct Device;

/// Of device memory. `weights` also has the buffers and every sequence's state: all but the pages.
plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& options);

/// What a device has left for pages, beside the rest of the footprint, its own rounding, and graphs. Nothing
/// if that is too much already.
std::optional<uint64_t> spare_bytes(const plan::Plan& plan, const plan::BackendOptions& options,
                                    const Device& device);

/// A line for each thing that has no kernel of its own, which says how it will run.
std::vector<std::string> notices(const plan::Plan& plan, const plan::BackendOptions& options);

/// Runs a plan on the first GPU. A token's outputs have the same bits in any batch.
std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options);

std::unique_ptr<plan::Backend> compile_on(std::shared_ptr<Runtime> runtime, plan::Plan plan,
                                          const plan::BackendOptions& options);

}  // namespace norma::cuda
