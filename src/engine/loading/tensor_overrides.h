#pragma once

#include <optional>
#include <vector>

#include "norma/model_options.h"
#include "plan/plan.h"

namespace norma::engine {

/// Places are numbered from the host, and the GPUs follow in order.
constexpr size_t host_place = 0;

/// An Error for a value that no model and no machine could take.
void check_placement(const PlacementOptions& options);

/// For each node, the place that the options give its matrix, if they do. An Error if that is not among the
/// `gpus`.
std::vector<std::optional<size_t>> overridden_places(const plan::Plan& plan, const PlacementOptions& options,
                                                     size_t gpus);

}  // namespace norma::engine
