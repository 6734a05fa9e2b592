#include "api/foreign/device_names.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/named.h"
#include "base/number.h"

namespace norma {
namespace {

bool is_of_another_api(std::string_view device) {
  const auto apis = {"Vulkan", "ROCm", "SYCL", "MTL", "Metal"};
  return std::ranges::any_of(apis, [&](const char* api) { return device.starts_with(api); });
}

void keep_to_gpus(const std::vector<int>& gpus, PlacementOptions& placement) {
  if (placement.main_gpu < 0 || placement.main_gpu >= std::ssize(gpus))
    fail("the main GPU is {}, but the last that -dev lists is {}", placement.main_gpu, gpus.size() - 1);
  placement.main_gpu = gpus[placement.main_gpu];
  if (gpus.size() == 1) placement.splits_layers = false;
  // The first few are most likely all, whose shares had better follow their memory.
  const bool are_first = std::ranges::equal(gpus, std::views::iota(0, static_cast<int>(gpus.size())));
  std::vector<float> given = std::exchange(placement.tensor_split, {});
  if (given.empty() && are_first) return;
  given.resize(gpus.size(), given.empty() ? 1 : 0);
  placement.tensor_split.resize(std::ranges::max(gpus) + 1);
  for (size_t listed = 0; listed < gpus.size(); ++listed)
    placement.tensor_split[gpus[listed]] = given[listed];
}

}  // namespace

bool keep_to_devices(std::span<const std::string> names, ModelOptions& options) {
  using enum BackendKind;
  constexpr Named<BackendKind> words[] = {
      {"auto", Auto}, {"cpu", Cpu}, {"none", Cpu}, {"cuda", Cuda}, {"vulkan", Vulkan}};
  for (const auto& [word, kind] : words) {
    if (names.size() != 1 || names[0] != word) continue;
    options.backend = kind;
    return true;
  }
  std::vector<int> gpus;
  for (const std::string_view name : names) {
    const auto number = name.starts_with("CUDA") ? number_in<uint8_t>(name.substr(4)) : std::nullopt;
    if (number) gpus.push_back(*number);
    if (!number && !is_of_another_api(name)) return false;
  }
  options.backend = names.size() == 1 && gpus.size() == 1 ? Cuda : Auto;
  if (!gpus.empty()) keep_to_gpus(gpus, options.placement);
  return !names.empty();
}

}  // namespace norma
