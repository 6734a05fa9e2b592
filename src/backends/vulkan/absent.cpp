// Stands in for the rest of this folder in a build without glslc or Vulkan's headers.

#include "backends/vulkan/gpus.h"

namespace norma::vulkan {
namespace {

const char* const why =
    "this build has no Vulkan; configure it where glslc and Vulkan's headers are installed";

}  // namespace

std::vector<std::unique_ptr<plan::Device>> open_gpus(Asked asked, plan::Device& /*cpu*/) {
  if (asked == Asked::ByName) throw Error(why);
  return {};
}

std::string describe_gpus(plan::Device& /*cpu*/) {
  return std::string("vulkan: not available: ") + why + "\n";
}

bool check_again(plan::Device& /*cpu*/) { return false; }

}  // namespace norma::vulkan
