#pragma once

#include "backends/gpu/stream.h"
#include "backends/vulkan/adapter.h"
#include "backends/vulkan/driver/api.h"

namespace norma::vulkan {

/// What a driver says of a device.
class PhysicalDevice {
 public:
  explicit PhysicalDevice(int index);

  VkPhysicalDevice handle() const { return handle_; }
  bool has(std::string_view extension) const { return is_among(extension, extensions_); }
  Adapter adapter() const;

  /// The first that can compute.
  std::optional<uint32_t> queue_family() const;

  /// The best of the `allowed` ones, of which each has a bit.
  uint32_t memory_type(gpu::Memory kind, bool is_shared, uint32_t allowed = ~0U) const;

  uint64_t free_memory(bool is_shared) const;

 private:
  uint32_t heap(bool is_shared) const {
    return memory_.memoryTypes[memory_type(gpu::Memory::Device, is_shared)].heapIndex;
  }
  void add_version_1_2(Adapter& adapter) const;
  void add_version_1_3(Adapter& adapter) const;
  std::optional<Abilities::Matrices> matrices_for(int subgroup_size) const;

  int index_;
  VkPhysicalDevice handle_;
  std::vector<VkExtensionProperties> extensions_;
  VkPhysicalDeviceMemoryProperties memory_;
};

}  // namespace norma::vulkan
