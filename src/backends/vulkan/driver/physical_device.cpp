#include "backends/vulkan/driver/physical_device.h"

#include <fmt/format.h>

#include <tuple>

#include "backends/vulkan/driver/cooperative_matrix.h"
#include "backends/vulkan/launch.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "base/printable.h"

namespace norma::vulkan {
namespace {

std::vector<VkPhysicalDevice> physical_devices() {
  return list_of(VkPhysicalDevice{}, api().EnumeratePhysicalDevices, api().instance);
}

VkPhysicalDeviceProperties properties_of(VkPhysicalDevice device, void* more = nullptr) {
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, more};
  api().GetPhysicalDeviceProperties2(device, &all);
  return all.properties;
}

VkPhysicalDeviceFeatures features_of(VkPhysicalDevice device, void* more) {
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, more};
  api().GetPhysicalDeviceFeatures2(device, &all);
  return all.features;
}

VkPhysicalDeviceMemoryProperties memory_of(VkPhysicalDevice device, void* more = nullptr) {
  VkPhysicalDeviceMemoryProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, more};
  api().GetPhysicalDeviceMemoryProperties2(device, &all);
  return all.memoryProperties;
}

Adapter::Kind kind_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return Adapter::Kind::Software;
  return type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? Adapter::Kind::Integrated : Adapter::Kind::Discrete;
}

/// Whether such matrices tile a wide product, each subgroup taking whole ones.
bool suits_wide_products(const Abilities::Matrices& shape) {
  const auto divides = [](int part, int whole) { return part > 0 && whole % part == 0; };
  const int elements = shape.rows * shape.columns;
  return divides(shape.rows, shader::wide_outputs) && divides(shape.columns, shader::wide_entries) &&
         divides(shape.depth, shader::block_inputs) && shape.depth >= 4 &&
         divides(shape.subgroup_size, elements) && divides(shape.subgroup_size, shader::threads) &&
         divides(elements / shape.subgroup_size,
                 shader::wide_outputs * shader::wide_entries / shader::threads);
}

}  // namespace

PhysicalDevice::PhysicalDevice(int index)
    : index_(index),
      handle_(physical_devices().at(index)),
      extensions_(
          list_of(VkExtensionProperties{}, api().EnumerateDeviceExtensionProperties, handle_, nullptr)),
      memory_(memory_of(handle_)) {}

Adapter PhysicalDevice::adapter() const {
  const VkPhysicalDeviceProperties properties = properties_of(handle_);
  Adapter adapter{
      .index = index_,
      .identity = gpu::Identity{printable(properties.deviceName, VK_MAX_PHYSICAL_DEVICE_NAME_SIZE)},
      .kind = kind_of(properties.deviceType)};
  Abilities& abilities = adapter.abilities;
  abilities.shares_memory = adapter.kind != Adapter::Kind::Discrete;
  adapter.memory = memory_.memoryHeaps[heap(abilities.shares_memory)].size;
  if (properties.apiVersion < VK_API_VERSION_1_2) {
    adapter.lack = "Vulkan 1.2";
    return adapter;
  }
  add_version_1_2(adapter);
  if (properties.apiVersion >= VK_API_VERSION_1_3) add_version_1_3(adapter);
  if (!environment_value("NORMA_VULKAN_PLAIN").empty()) {
    abilities.has_integer_dots = false;
    abilities.matrices.reset();
  }
  adapter.identity.details +=
      fmt::format(", dots {}, matrices {}", abilities.has_integer_dots, abilities.matrices.has_value());
  return adapter;
}

void PhysicalDevice::add_version_1_2(Adapter& adapter) const {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in.
  VkPhysicalDeviceVulkan12Properties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties card{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &driver};
  const VkPhysicalDeviceProperties properties = properties_of(handle_, &card);
  adapter.identity.details =
      fmt::format("card {:02x}, driver {} {}", fmt::join(card.deviceUUID, ""), properties.driverVersion,
                  printable(driver.driverInfo, VK_MAX_DRIVER_INFO_SIZE));
  adapter.abilities.largest_buffer = card.maxMemoryAllocationSize;

  VkPhysicalDeviceVulkan12Features features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  if (features_of(handle_, &features).shaderInt64 == VK_FALSE) adapter.lack = "64-bit integers";
  if (features.bufferDeviceAddress == VK_FALSE) adapter.lack = "buffer device addresses";
  if (properties.limits.maxComputeSharedMemorySize < 32 << 10) adapter.lack = "32 KiB of shared memory";
  if (!queue_family()) adapter.lack = "a queue that can compute";
}

void PhysicalDevice::add_version_1_3(Adapter& adapter) const {
  VkPhysicalDeviceVulkan13Properties properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  properties_of(handle_, &properties);
  Abilities& abilities = adapter.abilities;
  abilities.largest_buffer = std::min<uint64_t>(abilities.largest_buffer, properties.maxBufferSize);
  abilities.has_integer_dots = properties.integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE;
  if (!has(cooperative_matrix::extension) || spirv_of(Shader::WideWithMatrices).empty() ||
      (properties.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0)
    return;
  cooperative_matrix::Features matrices;
  VkPhysicalDeviceVulkan12Features features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &matrices};
  features_of(handle_, &features);
  if (matrices.is_there == VK_TRUE && features.shaderInt8 == VK_TRUE)
    abilities.matrices = matrices_for(
        static_cast<int>(std::clamp(32U, properties.minSubgroupSize, properties.maxSubgroupSize)));
}

/// The shallowest suits the most formats, as some have a scale for each 16 inputs.
std::optional<Abilities::Matrices> PhysicalDevice::matrices_for(int subgroup_size) const {
  using namespace cooperative_matrix;
  std::optional<Abilities::Matrices> best;
  const auto list = api().function<List>("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  if (list == nullptr) return best;
  for (const Properties& each : list_of(Properties{}, list, handle_)) {
    const Abilities::Matrices shape{each.rows, each.columns, each.depth, subgroup_size};
    const bool is_of_bytes = each.a_type == signed_8_bits && each.b_type == signed_8_bits &&
                             each.c_type == signed_32_bits && each.result_type == signed_32_bits;
    if (is_of_bytes && each.scope == subgroup_scope && each.saturates == VK_FALSE &&
        suits_wide_products(shape) && (!best || shape.depth < best->depth))
      best = shape;
  }
  return best;
}

std::optional<uint32_t> PhysicalDevice::queue_family() const {
  const auto families =
      list_of(VkQueueFamilyProperties{}, api().GetPhysicalDeviceQueueFamilyProperties, handle_);
  for (uint32_t i = 0; i < families.size(); ++i) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return i;
  }
  return std::nullopt;
}

/// An integrated GPU may set aside a little memory as its own, so there the largest heap is best.
uint32_t PhysicalDevice::memory_type(gpu::Memory kind, bool is_shared, uint32_t allowed) const {
  constexpr uint32_t local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr uint32_t mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr uint32_t cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  const bool is_pinned = kind == gpu::Memory::Pinned;
  const auto merit = [&](uint32_t type) {
    const uint32_t flags = memory_.memoryTypes[type].propertyFlags;
    const auto is = [&](uint32_t wanted) { return (flags & wanted) == wanted; };
    const bool is_ordinary = (flags & ~(local | mappable | cached)) == 0;
    return std::tuple((allowed >> type & 1) != 0, is(is_pinned || is_shared ? mappable : local), is_ordinary,
                      is_pinned && is(cached), memory_.memoryHeaps[memory_.memoryTypes[type].heapIndex].size,
                      is(local));
  };
  uint32_t best = 0;
  for (uint32_t type = 1; type < memory_.memoryTypeCount; ++type) {
    if (merit(type) > merit(best)) best = type;
  }
  return best;
}

uint64_t PhysicalDevice::free_memory(bool is_shared) const {
  const uint32_t index = heap(is_shared);
  uint64_t free = memory_.memoryHeaps[index].size / 8 * 7;  // A guess at what a desktop leaves.
  if (has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    memory_of(handle_, &budget);
    free = budget.heapBudget[index] - std::min(budget.heapBudget[index], budget.heapUsage[index]);
  }
  return is_shared ? std::min(free, os::usable_memory()) : free;
}

std::vector<Adapter> adapters() {
  std::vector<Adapter> all(physical_devices().size());
  for (int i = 0; i < std::ssize(all); ++i) all[i] = PhysicalDevice(i).adapter();
  return all;
}

uint64_t free_memory_of(const Adapter& adapter) {
  return PhysicalDevice(adapter.index).free_memory(adapter.abilities.shares_memory);
}

}  // namespace norma::vulkan
