#include "backends/vulkan/gpus.h"

#include "backends/vulkan/device.h"
#include "backends/vulkan/trust.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/number.h"
#include "base/os/graphics.h"

namespace norma::vulkan {
namespace {

/// Most servers have no GPU, and many machines that have one have no Vulkan. Neither is worth a word.
std::vector<Adapter> adapters_if_any() {
  try {
    return os::may_have_gpu() ? adapters() : std::vector<Adapter>();
  } catch (const Error&) {
    return {};
  }
}

std::string line_for(const Adapter& adapter, const Examiner& examiner) {
  std::optional<std::string> objection;
  try {
    objection = objection_to(adapter, Asked::ByDefault, examiner);
  } catch (const Error& error) {
    objection = error.what();
  }
  return fmt::format("vulkan {}: {}, {} MiB, {} MiB free{}\n", adapter.index, adapter.identity.name,
                     mebibytes(adapter.memory), mebibytes(free_memory_of(adapter)),
                     objection ? "; " + *objection : "");
}

}  // namespace

std::vector<std::unique_ptr<plan::Device>> open_gpus(Asked asked, plan::Device& cpu) {
  // Then no driver is loaded, as one may crash or hang.
  if (asked == Asked::ByDefault && environment_value("NORMA_VULKAN_DEVICES") == "none") return {};
  std::vector<Adapter> all = asked == Asked::ByName ? adapters() : adapters_if_any();
  std::vector<std::unique_ptr<plan::Device>> devices;
  if (all.empty() && asked == Asked::ByDefault) return devices;
  for (const Adapter& adapter : choose_among(std::move(all), asked, examiner_against(cpu)))
    devices.push_back(std::make_unique<Device>(adapter));
  return devices;
}

std::string describe_gpus(plan::Device& cpu) {
  try {
    std::string lines;
    for (const Adapter& adapter : adapters()) lines += line_for(adapter, examiner_against(cpu));
    if (lines.empty()) fail("Vulkan has no device");
    return lines;
  } catch (const Error& error) {
    return fmt::format("vulkan: not available: {}\n", error.what());
  }
}

bool check_again(plan::Device& cpu) {
  bool has_hardware = false;
  for (const Adapter& adapter : adapters_if_any()) {
    has_hardware |= adapter.kind != Adapter::Kind::Software;
    forget_verdicts_on(adapter);
    line_for(adapter, examiner_against(cpu));
  }
  return has_hardware;
}

}  // namespace norma::vulkan
