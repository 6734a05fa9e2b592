#pragma once

#include <memory>

#include "backends/cpu/thread_pool.h"
#include "plan/fusion.h"
#include "plan/profile.h"

namespace norma::cpu {

struct Workspace;

/// Follows a stage's step, and notes its time and its work in the options' profile.
std::unique_ptr<Step> checkpoint_step(const Workspace& work, const plan::Stage& stage);

/// Each second, on all threads together.
struct Limits {
  double products;  // Of bytes, summed.
  double bytes;     // Read from memory.
};

/// The best of a few short trials.
Limits measure_limits(int threads);

}  // namespace norma::cpu
