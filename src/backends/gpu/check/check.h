#pragma once

// The self-check, which a GPU must pass before it runs a model.

#include <span>

#include "backends/gpu/check/trials.h"
#include "backends/gpu/check/verdict.h"

namespace norma::gpu {

/// The back end that is checked.
struct Subject {
  std::function<std::unique_ptr<plan::Backend>(plan::Plan, const plan::BackendOptions&)> compile;

  /// Told before a batch whether to launch its kernels as for matrices that fill the device.
  std::function<void(bool)> pretend_large = [](bool) {};
};

/// Each trial's outputs must be near the reference back end's, and have the same bits in other batches.
Verdict check(const Subject& subject, std::span<const Trial> trials,
              const std::function<void(const Trial&)>& on_start = {});

/// Runs a trial's batches, and compares nothing.
void rehearse(const Subject& subject, const Trial& trial);

}  // namespace norma::gpu
