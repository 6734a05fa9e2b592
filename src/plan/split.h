#pragma once

// One plan on two back ends.

#include <functional>
#include <memory>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::plan {

/// The output of `first` is all that `last` needs of it, which the first node of `last` takes in.
struct Split {
  Plan first;
  Plan last;
};

/// The first node of the last `layers` layers, going by the nodes' names, or 0 if there are no others.
NodeId start_of_last_layers(const Plan& plan, int layers);

/// `last` starts at the node `cut`, which is above 0. Both keep a cache that both read.
Split split_at(const Plan& plan, NodeId cut);

using Compiler = std::function<std::unique_ptr<Backend>(Plan, const BackendOptions&)>;

/// Runs each batch through one part and then the other.
std::unique_ptr<Backend> compile_split(Split split, const BackendOptions& options, const Compiler& first,
                                       const Compiler& last);

}  // namespace norma::plan
