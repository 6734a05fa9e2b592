#pragma once

#include <memory>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::reference {

/// Runs a plan one token and one op at a time, summing in double. It explains the fast back ends, and checks
/// them.
std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options);

}  // namespace norma::reference
