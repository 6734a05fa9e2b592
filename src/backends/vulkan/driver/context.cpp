#include "backends/vulkan/driver/context.h"

#include "backends/vulkan/driver/cooperative_matrix.h"
#include "base/error.h"

namespace norma::vulkan {

Context::Context(Adapter adapter) : adapter_(std::move(adapter)), physical_(adapter_.index) {
  if (!adapter_.lack.empty()) fail("the {} lacks {}", adapter_.identity.name, adapter_.lack);
  create_device();
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(shader::Push)};
  const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                        .pushConstantRangeCount = 1,
                                        .pPushConstantRanges = &range};
  const VkResult result = vk.CreatePipelineLayout(device_, &info, nullptr, &layout_);
  if (result != VK_SUCCESS) vk.DestroyDevice(device_, nullptr);
  check(result, "start");
}

Context::~Context() {
  for (const auto& [variant, pipeline] : pipelines_) vk.DestroyPipeline(device_, pipeline, nullptr);
  vk.DestroyPipelineLayout(device_, layout_, nullptr);
  vk.DestroyDevice(device_, nullptr);
}

void Context::create_device() {
  const uint32_t family = physical_.queue_family().value_or(0);
  const float priority = 0.5f;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkPhysicalDeviceFeatures features{.shaderInt64 = VK_TRUE};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .pEnabledFeatures = &features};
  std::vector<const char*> extensions;
  for (const char* name : {"VK_KHR_portability_subset", VK_EXT_MEMORY_BUDGET_EXTENSION_NAME}) {
    if (physical_.has(name)) extensions.push_back(name);
  }

  const Abilities& abilities = adapter_.abilities;
  VkPhysicalDeviceVulkan12Features of_1_2{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                          .bufferDeviceAddress = VK_TRUE};
  VkPhysicalDeviceVulkan13Features of_1_3{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                          .shaderIntegerDotProduct = VK_TRUE};
  cooperative_matrix::Features matrices{.is_there = VK_TRUE};
  extend(info, of_1_2);
  if (abilities.has_integer_dots || abilities.matrices) extend(info, of_1_3);
  if (abilities.matrices) {
    of_1_2.shaderInt8 = of_1_2.vulkanMemoryModel = of_1_2.vulkanMemoryModelDeviceScope = VK_TRUE;
    of_1_3.subgroupSizeControl = of_1_3.computeFullSubgroups = VK_TRUE;
    extend(info, matrices);
    extensions.push_back(cooperative_matrix::extension);
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  check(vk.CreateDevice(physical_.handle(), &info, nullptr, &device_), "start");
  vk.GetDeviceQueue(device_, family, 0, &queue_);
}

VkPipeline Context::pipeline(const Variant& variant) {
  const std::scoped_lock lock(compiling_);
  VkPipeline& pipeline = pipelines_[variant];
  if (pipeline != VK_NULL_HANDLE) return pipeline;

  const std::span<const uint32_t> code = spirv_of(variant.shader);
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size_bytes(),
                                        .pCode = code.data()};
  std::array<VkSpecializationMapEntry, std::tuple_size_v<decltype(variant.constants)>> entries{};
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, 4 * id, 4};
  const VkSpecializationInfo constants{entries.size(), entries.data(), sizeof variant.constants,
                                       variant.constants.data()};
  VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .pName = "main",
                                             .pSpecializationInfo = &constants},
                                   .layout = layout_};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(variant.subgroup_size)};
  if (variant.subgroup_size > 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    extend(info.stage, subgroups);
  }
  check(vk.CreateShaderModule(device_, &source, nullptr, &info.stage.module), "load a shader");
  const VkResult result = vk.CreateComputePipelines(device_, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline);
  vk.DestroyShaderModule(device_, info.stage.module, nullptr);
  check(result, "compile a shader");
  return pipeline;
}

void Context::submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::scoped_lock lock(submitting_);
  check(vk.QueueSubmit(queue_, 1, &info, fence), "run the model");
}

void Context::check(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  if (result != VK_SUCCESS) vulkan::check(result, "the " + adapter_.identity.name, action);
}

}  // namespace norma::vulkan
