#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "engine/loading/load_options.h"

namespace norma::engine {

/// The tower that goes with a model, or why there is none.
struct TowerChoice {
  std::shared_ptr<const models::Tower> tower = {};
  std::string why_none = "it has no image tower; --mmproj gives one";
};

/// Opens the tower that the options name, or else the one within `stored`, the file at `path` that `model`
/// was opened from. A named one that is damaged is an Error if it is required. One that norma cannot run
/// leaves a model that reads text.
TowerChoice open_tower(const std::filesystem::path& path, const gguf::File& stored,
                       const std::shared_ptr<const gguf::File>& model, const LoadOptions& options);

}  // namespace norma::engine
