#include "engine/placement.h"

#include <algorithm>
#include <ranges>

#include "backends/cuda/backend.h"
#include "backends/cuda/devices.h"
#include "base/error.h"

namespace norma::engine {

BackendKind settled_backend(const ModelOptions& options) {
  if (options.backend != BackendKind::Auto) return options.backend;
  if (options.gpu_layers == 0 || options.profile != nullptr) return BackendKind::Cpu;
  try {
    cuda::first_device();
    return BackendKind::Cuda;
  } catch (const Error&) {
    return BackendKind::Cpu;
  }
}

plan::Split split_for_gpu(const plan::Plan& plan, int layers) {
  const plan::NodeId cut = layers < 0 ? 0 : start_of_last_layers(plan, layers);
  return cut > 0 ? split_at(plan, cut) : plan::Split{.last = plan};
}

int layers_on_gpu(const plan::Plan& plan, const ModelOptions& options) {
  if (settled_backend(options) != BackendKind::Cuda) return 0;
  if (options.backend == BackendKind::Cuda || options.gpu_layers >= 0) return options.gpu_layers;

  constexpr int useful_context = 4096;
  const int context = options.context > 0 ? options.context : std::min(plan.context, useful_context);
  const uint64_t pages = options.pages > 0 ? options.pages : plan::pages_for(context);
  const plan::BackendOptions sizes = fitted_options(plan, options, UINT64_MAX);
  const uint64_t free = cuda::first_device().free_memory;
  const auto fits = [&](int layers) {
    const plan::Footprint bytes = cuda::footprint(split_for_gpu(plan, layers).last, sizes);
    return bytes.weights <= free && pages * bytes.page <= room_for_cache(free - bytes.weights);
  };
  if (fits(-1)) return -1;
  const auto counts = std::views::iota(1, plan.output() + 1);
  const int layers = static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin());
  if (options.on_notice)
    options.on_notice(
        fmt::format("the GPU has {} MiB free, which holds {} of the model's layers; the CPU runs the rest",
                    cuda::mebibytes(free), layers));
  return layers;
}

}  // namespace norma::engine
