#pragma once

#include <memory>

#include "engine/loading/load_options.h"

namespace norma::engine {

class Runtime;

/// Other machines, with which this one shares the layers of a model.
class Cluster {
 public:
  struct Spread {
    std::unique_ptr<plan::Backend> backend;
    plan::BackendOptions sizes;  // They fit every machine.
    plan::Plan on_host;          // What this machine's processor runs.
    bool is_on_gpu;
  };

  virtual ~Cluster() = default;

  virtual Spread spread(const plan::Plan& plan, const LoadOptions& options, Runtime& runtime) = 0;
};

}  // namespace norma::engine
