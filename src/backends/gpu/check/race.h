#pragma once

#include "backends/gpu/check/verdict.h"
#include "plan/device.h"

namespace norma::gpu {

/// Passes a GPU that takes less time than the CPU over a short chat's products, with weights that outgrow
/// caches.
Verdict race(plan::Device& gpu, plan::Device& cpu);

}  // namespace norma::gpu
