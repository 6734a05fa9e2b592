#include "engine/loading/tensor_overrides.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/number.h"
#include "base/printable.h"
#include "engine/checks.h"
#include "plan/origins.h"
#include "text/name_pattern.h"

namespace norma::engine {
namespace {

struct TensorOverride {
  text::NamePattern pattern;
  size_t place;
  int layers = -1;  // If not -1, it is only for so many of the first.
};

/// llama.cpp has several kinds of the host's memory, and names a GPU by its API and its number.
size_t place_named(std::string_view name) {
  if (name.starts_with("CPU") || name.ends_with("_Host")) return host_place;
  const size_t letters = name.find_first_of("0123456789");
  const bool is_named = letters != 0 && letters != std::string_view::npos;
  if (const auto number = is_named ? number_in<uint8_t>(name.substr(letters)) : std::nullopt)
    return 1 + *number;
  fail("-ot names the device '{}', but must name CPU or a GPU such as CUDA0", printable(name));
}

std::vector<TensorOverride> overrides_in(const PlacementOptions& options) {
  std::vector<TensorOverride> overrides;
  for (const std::string_view rule : options.override_tensor) {
    const size_t sign = rule.rfind('=');
    if (sign == std::string_view::npos) fail("-ot is '{}', but must be PATTERN=DEVICE", printable(rule));
    const size_t place = place_named(rule.substr(sign + 1));
    overrides.push_back({text::NamePattern(rule.substr(0, sign)), place});
  }
  const auto keep_on_host = [&](std::string_view pattern, int layers) {
    if (layers != 0) overrides.push_back({text::NamePattern(pattern), host_place, layers});
  };
  keep_on_host(R"(\.ffn_(up|down|gate|gate_up)_(ch|)exps)", options.n_cpu_moe);
  keep_on_host(R"(\.ffn_(up|down|gate)\.)", options.n_cpu_ffn);
  return overrides;
}

}  // namespace

void check_placement(const PlacementOptions& options) {
  constexpr int most = ModelOptions::max_context;
  overrides_in(options);
  check_size(options.n_cpu_moe, -1, most, "number of layers whose experts stay on the CPU");
  check_size(options.n_cpu_ffn, -1, most, "number of layers whose feed-forward matrices stay on the CPU");
  check_size(options.main_gpu, 0, UINT8_MAX, "main GPU");
  check_size(options.fit_ctx, 1, most, "shortest context to fit to");
  for (const int mebibytes : options.fit_target)
    check_size(mebibytes, 0, most, "number of MiB to leave free");
  for (const float share : options.tensor_split) {
    if (!(share >= 0) || std::isinf(share)) fail("a GPU's share is {}, but must be 0 or more", share);
  }
}

std::vector<std::optional<size_t>> overridden_places(const plan::Plan& plan, const PlacementOptions& options,
                                                     size_t gpus) {
  std::vector<std::optional<size_t>> places(plan.size());
  const std::vector<TensorOverride> overrides = overrides_in(options);
  if (overrides.empty()) return places;
  for (const TensorOverride& rule : overrides) {
    if (rule.place > gpus) fail("-ot names GPU {}, but the last is {}", rule.place - 1, gpus - 1);
  }
  const plan::Origins origins(*plan.file);
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const plan::Node& node = plan.nodes[id];
    const plan::Matrix* matrix = node.traits().weights;
    if (matrix == nullptr) continue;
    // An adapter's factors are named after the matrix that they change.
    const gguf::Tensor* tensor = origins.find(*matrix);
    const auto rule = std::ranges::find_if(overrides, [&](const TensorOverride& each) {
      return (each.layers < 0 || node.layer.value_or(each.layers) < each.layers) &&
             each.pattern.is_in(tensor != nullptr ? tensor->name : node.name);
    });
    if (rule != overrides.end()) places[id] = rule->place;
  }
  return places;
}

}  // namespace norma::engine
