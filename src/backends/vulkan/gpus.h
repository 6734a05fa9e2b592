#pragma once

// Vulkan's GPUs, as the engine sees them. NORMA_VULKAN_DEVICES may list the ones to use, or be "none".

#include "plan/device.h"

namespace norma::vulkan {

/// By name, software will do. By default, only hardware will, and only if it is faster than the CPU.
enum class Asked { ByName, ByDefault };

/// Those of the best kind that pass their self-checks. If there is none, an Error says why, except that by
/// default the list is empty unless a GPU has failed.
std::vector<std::unique_ptr<plan::Device>> open_gpus(Asked asked, plan::Device& cpu);

/// A line for each device: what it is, and whether it is used.
std::string describe_gpus(plan::Device& cpu);

/// Replaces the verdicts on all hardware. Returns whether there is any.
bool check_again(plan::Device& cpu);

}  // namespace norma::vulkan
