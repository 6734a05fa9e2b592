#pragma once

#include <memory>

#include "backends/vulkan/adapter.h"
#include "plan/footprint.h"

namespace norma::vulkan {

class Context;

/// `weights` is all but the pages: with the buffers, every sequence's state, and what blocks leave unused.
plan::Footprint footprint(const Abilities& abilities, const plan::Plan& plan,
                          const plan::BackendOptions& options);

/// The abilities are some of those that the context has enabled.
std::unique_ptr<plan::Backend> compile_on(std::shared_ptr<Context> context, const Abilities& abilities,
                                          plan::Plan plan, const plan::BackendOptions& options);

/// As Device::compile_together().
std::vector<std::unique_ptr<plan::Backend>> compile_together_on(std::shared_ptr<Context> context,
                                                                const Abilities& abilities,
                                                                std::vector<plan::Plan> plans,
                                                                const plan::BackendOptions& options);

}  // namespace norma::vulkan
