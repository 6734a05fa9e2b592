#pragma once

// The self-check's plans. Together they reach every kernel of each back end, and each product kernel with
// every format.

#include <functional>
#include <string>
#include <vector>

#include "backends/gpu/packing.h"
#include "plan/backend.h"
#include "plan/maker.h"

namespace norma::gpu {

struct Trial {
  /// Adds the nodes for so many tokens, and returns those whose values are compared.
  using Make = std::function<std::vector<plan::NodeId>(plan::Maker&, int tokens)>;

  /// The other way of running the tokens, which must give the bits of one prompt.
  enum class Path { InSteps, AmongOthers, AmongOtherTexts, BestOnly };

  std::string name;
  Make make;
  int tokens;
  double tolerance;  // A share of the outputs' root mean square.
  Path path = Path::InSteps;
  plan::CacheType cache = plan::CacheType::F16;
  bool warms_up = false;  // Those that do are enough to launch every kernel.
};

std::vector<Trial> trials(Reads reads = Reads::Formats);

}  // namespace norma::gpu
