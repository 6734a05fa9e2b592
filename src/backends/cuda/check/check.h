#pragma once

// The self-check, in the calling process. A faulty kernel can ruin that process's use of CUDA, or never end,
// so the library runs it only through trust/trust.h.

#include <span>

#include "backends/cuda/runtime.h"
#include "backends/gpu/check/check.h"

namespace norma::cuda {

inline std::vector<Trial> trials() { return gpu::trials(Reads::CompactFormatsToo); }

/// gpu::check() of this back end.
Verdict check(const std::shared_ptr<Runtime>& runtime, std::span<const Trial> trials,
              const std::function<void(const Trial&)>& on_start = {});

/// Launches every kernel, after which the driver has reserved all the memory that it needs for them.
void warm_up(const std::shared_ptr<Runtime>& runtime);

}  // namespace norma::cuda
