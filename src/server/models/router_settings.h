#pragma once

#include "hub/catalog.h"
#include "server/served_model.h"

namespace norma::server {

/// As in Ollama.
constexpr Seconds usual_keep_alive{300};

/// One model's own settings. With neither a path nor a repository, they are for the model that has the name.
struct Preset {
  std::string name;
  ModelSettings settings;  ///< Its alias is a second name.
  std::string repository = {};
  bool loads_at_start = false;
};

struct RouterSettings {
  hub::Settings hub;
  std::vector<std::filesystem::path> folders = {};
  ModelSettings common = {};  ///< For a model that has no preset.
  std::vector<Preset> presets = {};

  uint64_t memory = 0;  ///< For all the models that are loaded.
  size_t most_loaded = 4;
  std::optional<Seconds> keep_alive = usual_keep_alive;  ///< How long an idle model stays, if not for ever.
  bool loads_on_demand = true;
};

}  // namespace norma::server
