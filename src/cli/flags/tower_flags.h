#pragma once

#include "cli/flags/model_flags.h"

namespace norma::cli {

/// The flags that choose a model's image tower.
class TowerFlags {
 public:
  explicit TowerFlags(Flags& flags);

  /// Downloads a tower that is named by its address.
  void apply_to(ModelOptions& options, const ModelSource& source) const;

  /// When the model's own tower is to be downloaded.
  hub::Tower wanted(bool has_images = false) const;

  bool names_one() const { return !file_.empty() || !address_.empty(); }

 private:
  std::string file_;
  std::string address_;
  bool is_used_ = true;
  int min_tokens_ = 0;
  int max_tokens_ = 0;
};

}  // namespace norma::cli
