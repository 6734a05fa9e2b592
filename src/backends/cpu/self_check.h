#pragma once

#include "backends/cpu/kernels.h"

namespace norma::cpu {

/// Whether a small product of each type for which they differ has the same bits. It takes about a
/// millisecond.
bool products_agree(const Kernels& tried, const Kernels& trusted);

}  // namespace norma::cpu
