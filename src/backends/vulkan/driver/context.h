#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>

#include "backends/vulkan/driver/physical_device.h"
#include "backends/vulkan/launch.h"

namespace norma::vulkan {

/// A logical device, with its queue and the pipelines that have been compiled. Any thread may use it.
class Context {
 public:
  /// It enables what the adapter's abilities need.
  explicit Context(Adapter adapter);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Adapter& adapter() const { return adapter_; }
  const PhysicalDevice& physical() const { return physical_; }
  VkDevice device() const { return device_; }
  VkPipelineLayout layout() const { return layout_; }

  /// Compiled when it is first asked for.
  VkPipeline pipeline(const Variant& variant);

  /// The fence may be null.
  void submit(VkCommandBuffer commands, VkFence fence);

  /// As the free function, with this device's name.
  void check(VkResult result, std::string_view action);

  /// Then only a new context can use the device.
  bool is_lost() const { return is_lost_; }

  Api vk = api();

 private:
  void create_device();

  Adapter adapter_;
  PhysicalDevice physical_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  std::atomic<bool> is_lost_ = false;
  std::mutex submitting_;
  std::mutex compiling_;
  std::map<Variant, VkPipeline> pipelines_;
};

}  // namespace norma::vulkan
