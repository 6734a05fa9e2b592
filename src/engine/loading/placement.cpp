#include "engine/loading/placement.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/number.h"
#include "base/os/machine.h"
#include "engine/loading/fit.h"

namespace norma::engine {
namespace {

plan::Device& host_device(const LoadOptions& options, const Runtime& runtime) {
  return options.backend == BackendKind::Reference ? runtime.reference() : runtime.cpu();
}

plan::Device* gpu_if_usable(const LoadOptions& options, const Runtime& runtime) {
  try {
    const std::vector<plan::Device*> gpus = runtime.gpus(options.backend);
    return gpus.empty() ? nullptr : gpus.front();
  } catch (const Error& error) {
    options.notify(fmt::format("{}, so the CPU runs the model", error.what()));
    return nullptr;
  }
}

/// Unlike the host's, a GPU's cache is taken whole at the start.
void fit_to_gpu(Placed& placed, const plan::Device& gpu, const LoadOptions& options) {
  plan::BackendOptions& sizes = placed.sizes;
  const int context = sizes.context;
  fit_cache(sizes, options, room_in_pages(placed.partition, gpu, sizes).value_or(0),
            std::min(sizes.pages, useful_pages(context, options.sequences)));
  if (sizes.context < context)
    options.notify(
        fmt::format("the GPU has room for a context of {} tokens; -c asks for more", sizes.context));
}

plan::NodeId first_offloaded(const plan::Plan& plan, int layers) {
  return layers < 0 ? 0 : start_of_last_layers(plan, layers);
}

/// What the GPU would run if it supported every op.
plan::Plan offloaded_part(const plan::Plan& plan, int layers, plan::Device& host, plan::Device& gpu) {
  const plan::NodeId first = first_offloaded(plan, layers);
  return partition(plan, [&](plan::NodeId id) -> plan::Device& { return id >= first ? gpu : host; })
      .share_of(gpu);
}

}  // namespace

plan::Partition split_by_layers(const plan::Plan& plan, int layers, plan::Device& host, plan::Device& gpu) {
  const plan::NodeId first = first_offloaded(plan, layers);
  return partition(plan, [&](plan::NodeId id) -> plan::Device& {
    return id >= first && gpu.supports(plan.nodes[id].op) ? gpu : host;
  });
}

std::optional<uint64_t> room_in_pages(const plan::Partition& partition, const plan::Device& gpu,
                                      const plan::BackendOptions& sizes) {
  uint64_t fixed_bytes = 0;
  uint64_t page_bytes = 0;
  for (const plan::Partition::Segment& segment : partition.segments) {
    if (segment.device != &gpu) continue;
    const plan::Footprint bytes = gpu.footprint(segment.plan, sizes);
    fixed_bytes += bytes.weights;
    page_bytes += bytes.page;
  }
  const uint64_t free = gpu.free_memory();
  if (fixed_bytes > free) return std::nullopt;
  if (page_bytes == 0) return UINT64_MAX;
  return (free - fixed_bytes) / 5 * 4 / page_bytes;  // The rest is for a draft model.
}

int layers_on_gpu(const plan::Plan& plan, const LoadOptions& options, const Runtime& runtime) {
  if (options.gpu_layers == 0) return 0;
  if (needs_gpu(options.backend)) {
    runtime.gpu(options.backend);
    return options.gpu_layers;
  }
  if (options.backend != BackendKind::Auto || options.profile != nullptr) return 0;
  plan::Device* gpu = gpu_if_usable(options, runtime);
  if (gpu == nullptr) return 0;
  if (options.gpu_layers > 0) return options.gpu_layers;

  const int context = options.context > 0 ? options.context : std::min(plan.context, useful_context);
  const uint64_t pages = options.pages() > 0 ? options.pages() : plan::pages_for(context);
  const plan::BackendOptions sizes = fitted_options(plan, options, UINT64_MAX);
  const auto fits = [&](int layers) {
    return room_in_pages(split_by_layers(plan, layers, runtime.cpu(), *gpu), *gpu, sizes) >= pages;
  };
  if (fits(-1)) return -1;
  const auto counts = std::views::iota(1, plan.size());
  const int layers = static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin());
  options.notify(
      fmt::format("the GPU has {} MiB free, which holds {} of the model's layers; the CPU runs the rest",
                  mebibytes(gpu->free_memory()), layers));
  return layers;
}

plan::Partition place_nodes(const plan::Plan& plan, int gpu_layers, const LoadOptions& options,
                            const Runtime& runtime) {
  plan::Device& host = host_device(options, runtime);
  return split_by_layers(plan, gpu_layers, host, gpu_layers == 0 ? host : runtime.gpu(options.backend));
}

Placed place(const plan::Plan& plan, int gpu_layers, const LoadOptions& options, const Runtime& runtime) {
  if (gpu_layers != 0 && options.profile != nullptr) fail("only the CPU can be profiled");
  Placed placed{.partition = place_nodes(plan, gpu_layers, options, runtime)};
  placed.on_host = placed.partition.share_of(host_device(options, runtime));
  placed.sizes = fitted_options(placed.on_host, options, runtime.free_memory(), os::usable_address_space());
  if (gpu_layers == 0) return placed;

  plan::Device& gpu = runtime.gpu(options.backend);
  fit_to_gpu(placed, gpu, options);
  const plan::Plan offloaded = offloaded_part(plan, gpu_layers, host_device(options, runtime), gpu);
  for (const std::string& notice : gpu.notices(offloaded, placed.sizes)) options.notify(notice);
  return placed;
}

}  // namespace norma::engine
