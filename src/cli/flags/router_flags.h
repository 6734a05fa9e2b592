#pragma once

#include "cli/flags/flags.h"
#include "server/models/router_settings.h"

namespace norma::cli {

/// The flags for a server of several models.
class RouterFlags {
 public:
  explicit RouterFlags(Flags& flags);

  /// With no hub and no models' settings.
  server::RouterSettings settings() const;
  const std::string& preset_file() const { return preset_file_; }

  /// Refuses or notes those that were given to a server of one model.
  void check_unused() const;

 private:
  std::vector<std::string> folders_;
  std::string preset_file_;
  int most_loaded_ = static_cast<int>(server::RouterSettings().most_loaded);
  int mebibytes_ = 0;
  Setting<int> idle_seconds_ = Setting<int>::by_default(static_cast<int>(server::usual_keep_alive.count()));
  bool loads_on_demand_ = true;
};

}  // namespace norma::cli
