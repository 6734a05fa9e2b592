#pragma once

#include "cli/flags/model_flags.h"

namespace norma::cli {

/// The flags that choose a model's image tower.
class TowerFlags {
 public:
  explicit TowerFlags(Flags& flags);

  /// Gives the options their tower, and returns the model's path. Both are downloaded if need be.
  std::filesystem::path choose(const ModelSource& source, ModelOptions& options,
                               bool has_images = false) const;

 private:
  std::string file_;
  std::string address_;
  bool is_used_ = true;
  int min_tokens_ = 0;
  int max_tokens_ = 0;
};

}  // namespace norma::cli
