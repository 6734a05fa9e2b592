#pragma once

#include "cli/flags.h"
#include "engine/engine.h"

namespace norma::cli {

/// The flags that say what a served model is for, if not for what its file suggests.
class TaskFlags {
 public:
  explicit TaskFlags(Flags& flags);

  void apply_to(engine::EngineOptions& options) const;
  bool truncates() const { return truncates_; }

 private:
  /// llama.cpp counts ranking among the poolings.
  struct PoolingChoice {
    std::optional<engine::Pooling> pooling;
    bool ranks = false;
  };

  bool embeds_ = false;
  bool reranks_ = false;
  bool truncates_ = false;
  PoolingChoice choice_;
};

}  // namespace norma::cli
