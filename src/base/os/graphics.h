#pragma once

namespace norma::os {

/// False only if the machine surely has no GPU. Unlike asking Vulkan, it loads no driver.
bool may_have_gpu();

/// A function of the system's Vulkan loader, or null if there is none. The loader stays open.
void* vulkan_function(const char* name);

}  // namespace norma::os
