#pragma once

#include <vector>

#include "backends/cpu/kernels.h"

namespace norma::cpu {

/// The kernels of each instruction set that this processor has, fastest first.
std::vector<Kernels> usable_kernels();

/// The fastest, or those that the environment variable NORMA_ISA names.
Kernels default_kernels();

}  // namespace norma::cpu
