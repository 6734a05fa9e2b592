#pragma once

// VK_KHR_cooperative_matrix, as the specification lays it out. Debian 12's headers are too old to have it.

#include "backends/vulkan/driver/api.h"

namespace norma::vulkan::cooperative_matrix {

inline constexpr const char* extension = "VK_KHR_cooperative_matrix";
inline constexpr int signed_8_bits = 3;
inline constexpr int signed_32_bits = 5;
inline constexpr int subgroup_scope = 3;

struct Features {
  int sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 is_there = VK_FALSE;
  VkBool32 has_robust_access = VK_FALSE;
};

struct Properties {
  int sType = 1000506001;
  void* pNext = nullptr;
  int rows = 0, columns = 0, depth = 0;
  int a_type = 0, b_type = 0, c_type = 0, result_type = 0;
  VkBool32 saturates = VK_FALSE;
  int scope = 0;
};

using List = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, Properties*);

}  // namespace norma::vulkan::cooperative_matrix
