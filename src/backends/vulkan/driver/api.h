#pragma once

// Vulkan's functions. The loader is opened at run time, so norma starts where there is none.

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace norma::vulkan {

// clang-format off
#define NORMA_VULKAN_FUNCTIONS(EACH) \
  EACH(AllocateCommandBuffers) EACH(AllocateMemory) \
  EACH(BeginCommandBuffer) EACH(BindBufferMemory) \
  EACH(CmdBindPipeline) EACH(CmdCopyBuffer) \
  EACH(CmdDispatch) EACH(CmdFillBuffer) \
  EACH(CmdPipelineBarrier) EACH(CmdPushConstants) \
  EACH(CreateBuffer) EACH(CreateCommandPool) \
  EACH(CreateComputePipelines) EACH(CreateDevice) \
  EACH(CreateFence) EACH(CreatePipelineLayout) \
  EACH(CreateShaderModule) EACH(DestroyBuffer) \
  EACH(DestroyCommandPool) EACH(DestroyDevice) \
  EACH(DestroyFence) EACH(DestroyPipeline) \
  EACH(DestroyPipelineLayout) EACH(DestroyShaderModule) \
  EACH(EndCommandBuffer) EACH(EnumerateDeviceExtensionProperties) \
  EACH(EnumeratePhysicalDevices) EACH(FreeCommandBuffers) \
  EACH(FreeMemory) EACH(GetBufferDeviceAddress) \
  EACH(GetBufferMemoryRequirements) EACH(GetDeviceQueue) \
  EACH(GetPhysicalDeviceFeatures2) EACH(GetPhysicalDeviceMemoryProperties2) \
  EACH(GetPhysicalDeviceProperties2) EACH(GetPhysicalDeviceQueueFamilyProperties) \
  EACH(MapMemory) EACH(QueueSubmit) \
  EACH(ResetFences) EACH(WaitForFences)
// clang-format on

struct Api {
  VkInstance instance;
  PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define NORMA_DECLARE(name) PFN_vk##name name;
  NORMA_VULKAN_FUNCTIONS(NORMA_DECLARE)
#undef NORMA_DECLARE

  /// Null if there is none.
  template <class Function>
  Function function(const char* name) const {
    return reinterpret_cast<Function>(GetInstanceProcAddr(instance, name));
  }
};

/// The process's one instance. If there is no loader or no driver, an Error says so.
const Api& api();

/// Throws an Error, or an OutOfMemory, that says what `device` could not do and why.
void check(VkResult result, std::string_view device, std::string_view action);

/// With NORMA_VULKAN_VALIDATE set, the validation layers' first complaint since the last call.
std::optional<std::string> take_complaint();

/// Calls one of the functions that fill a list, whose arguments end in its size and its data.
template <class T>
std::vector<T> list_of(const T& blank, auto function, auto... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<T> items(count, blank);
  if (count > 0) function(arguments..., &count, items.data());
  items.resize(std::min<size_t>(count, items.size()));
  return items;
}

bool is_among(std::string_view name, const std::vector<VkExtensionProperties>& extensions);

/// Puts a structure in the chain of one that it extends.
void extend(auto& base, auto& extension) {
  extension.pNext = const_cast<void*>(base.pNext);
  base.pNext = &extension;
}

}  // namespace norma::vulkan
