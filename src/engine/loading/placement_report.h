#pragma once

#include <string>
#include <vector>

#include "engine/loading/layout.h"

namespace norma::engine {

/// "layer 3" or "layers 0-2, 7". The numbers ascend.
std::string layers_in_words(std::span<const int> layers);

/// A line for each device that has part of a model, unless one GPU has all of it. `cut` is the plan
/// arranged() by the layout.
std::vector<std::string> placement_report(const plan::Plan& plan, const Layout& layout,
                                          const plan::Partition& cut, const plan::BackendOptions& sizes);

}  // namespace norma::engine
