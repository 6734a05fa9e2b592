#pragma once

#include <optional>
#include <string_view>

#include "plan/ops.h"

namespace norma::cuda {

/// What no kernel does of an op, in words for a user. Nothing if the back end runs it.
std::optional<std::string_view> missing_kernel(const plan::Op& op);

}  // namespace norma::cuda
