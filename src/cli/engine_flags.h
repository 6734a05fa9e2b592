#pragma once

#include "cli/model_flags.h"
#include "engine/engine.h"

namespace norma::cli {

/// The flags that say how a model generates.
class EngineFlags {
 public:
  explicit EngineFlags(Flags& flags);

  engine::EngineOptions options() const;

 private:
  engine::EngineOptions options_;
  std::string draft_file_;
};

/// The sizes that were chosen, in one line.
std::string describe(const engine::Engine& engine);

}  // namespace norma::cli
