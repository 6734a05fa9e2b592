#include "engine/loading/placement.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/number.h"
#include "base/os/machine.h"
#include "engine/loading/fit.h"
#include "engine/loading/gpu_fit.h"
#include "engine/loading/placement_report.h"

namespace norma::engine {
std::vector<plan::Device*> usable_gpus(const LoadOptions& options, const Runtime& runtime) {
  if (options.gpu_layers == 0) return {};
  if (needs_gpu(options.backend)) return runtime.gpus(options.backend, sole_gpu(options.placement));
  if (options.backend != BackendKind::Auto || options.profile != nullptr) return {};
  try {
    return runtime.gpus(options.backend, sole_gpu(options.placement));
  } catch (const Error& error) {
    options.notify(fmt::format("{}, so the CPU runs the model", error.what()));
    return {};
  }
}

Layout host_layout(const plan::Plan& plan, const LoadOptions& options, const Runtime& runtime) {
  plan::Device& host = options.backend == BackendKind::Reference ? runtime.reference() : runtime.cpu();
  return Layout::whole(plan, {&host}, host_place);
}

Layout choose_layout(const plan::Plan& plan, const LoadOptions& options, const Runtime& runtime) {
  std::vector<plan::Device*> devices = usable_gpus(options, runtime);
  if (devices.empty()) return host_layout(plan, options, runtime);
  devices.insert(devices.begin(), &runtime.cpu());
  Layout layout = fitted_layout(plan, std::move(devices), options);
  if (!layout.uses_gpu()) {
    const plan::Device& first = *layout.devices[1 + sole_gpu(options.placement).value_or(0)];
    options.notify(fmt::format("the GPU has {} MiB free, which holds no layer, so the CPU runs the model",
                               mebibytes(first.free_memory())));
  }
  return layout;
}

void place_as_companion(LoadOptions& options) {
  if (options.gpu_layers > 0) options.gpu_layers = -1;
  options.placement = {.splits_layers = false, .main_gpu = options.placement.main_gpu};
}

plan::Device* gpu_for_whole(const plan::Plan& plan, LoadOptions options, const Runtime& runtime) {
  place_as_companion(options);
  const Layout layout = choose_layout(plan, options, runtime);
  const bool is_whole = std::ranges::all_of(layout.layers, [](const Layout::Layer& layer) {
    return layer.place != host_place && layer.experts == Layout::all_experts;
  });
  return is_whole ? layout.devices[layout.layers.front().place] : nullptr;
}

namespace {

/// By GPUs that have no memory of their own.
uint64_t taken_from_host(const Layout& layout, const Placed& placed) {
  uint64_t taken = 0;
  for (size_t gpu = 1; gpu < layout.devices.size(); ++gpu) {
    if (layout.uses(gpu) && layout.devices[gpu]->shares_memory())
      taken += placed.partition.footprint_at(gpu, placed.sizes).with_pages(placed.sizes.pages, placed.sizes);
  }
  return taken;
}

}  // namespace

Placed place(const plan::Plan& plan, const Layout& layout, const LoadOptions& options,
             const Runtime& runtime) {
  if (layout.uses_gpu() && options.profile != nullptr) fail("only the CPU can be profiled");
  Placed placed{.partition = arranged(plan, layout, options.placement)};
  placed.on_host = placed.partition.share_of(*layout.devices[host_place]);
  placed.sizes = fitted_options(placed.on_host, options, runtime.free_memory(), os::usable_address_space());
  if (!layout.uses_gpu()) return placed;

  const int context = placed.sizes.context;
  fit_cache_to_gpus(placed.sizes, placed.partition, options);
  if (const uint64_t taken = taken_from_host(layout, placed); taken > 0) {
    const uint64_t left = runtime.free_memory() - std::min(taken, runtime.free_memory());
    placed.sizes.weight_memory =
        fitted_options(placed.on_host, options, left, os::usable_address_space()).weight_memory;
  }
  for (const std::string& line : placement_report(plan, layout, placed.partition, placed.sizes))
    options.notify(line);
  if (placed.sizes.context < context)
    options.notify(
        fmt::format("the GPU has room for a context of {} tokens; -c asks for more", placed.sizes.context));
  std::set<std::string> notices;
  for (size_t gpu = 1; gpu < layout.devices.size(); ++gpu) {
    if (!layout.uses(gpu)) continue;
    for (std::string& notice :
         layout.devices[gpu]->notices(meant_for(gpu, plan, layout, options.placement), placed.sizes))
      notices.insert(std::move(notice));
  }
  for (const std::string& notice : notices) options.notify(notice);
  return placed;
}

}  // namespace norma::engine
