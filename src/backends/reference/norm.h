#pragma once

#include <span>

#include "plan/norm_parts.h"

namespace norma::reference {

/// Normalises each run of `size` values, in order and in double. `out` may be `x`.
void normalize(const Norm& norm, int size, std::span<const float> x, std::span<float> out);
void normalize(const plan::NormParts& norm, int size, std::span<const float> x, std::span<float> out);

}  // namespace norma::reference
