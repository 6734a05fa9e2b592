#pragma once

#include <functional>
#include <memory>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::reference {

/// Runs a plan one token and one op at a time, summing in double. It explains the fast back ends, and checks
/// them.
std::unique_ptr<plan::Backend> compile(plan::Plan plan, const plan::BackendOptions& options);

/// Computes one node for a span of one token, from given values of the nodes before it. A node that keeps
/// state must be given each token in turn.
using Recompute = std::function<plan::Floats(const plan::Span&, plan::NodeId, std::span<const plan::Floats>)>;

/// `plan` must outlive the result.
Recompute recompute_nodes(const plan::Plan& plan, const plan::BackendOptions& options);

}  // namespace norma::reference
