#pragma once

// A GPU is used only if it passes a self-check, whose verdict is remembered for each card, driver and build.

#include "backends/cuda/device_info.h"

namespace norma::cuda {

/// Unless a GPU passes, an Error says why not. This process does not open it.
void expect_trusted(int index);

/// The same, and then every kernel is launched, so that what is counted as free will stay so.
DeviceInfo trusted_device(int index = 0);

/// Replaces the verdict on a GPU. If the check cannot be made, an Error says why, and nothing
/// changes.
void check_again(int index = 0);

}  // namespace norma::cuda
