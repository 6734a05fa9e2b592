#pragma once

#include <filesystem>
#include <string>

#include "engine/loading/load_options.h"

namespace norma {

/// Changes whenever a file of the model or an option that alters its arithmetic does. It reads no file.
std::string identity_of(const std::filesystem::path& path, const engine::LoadOptions& options);

}  // namespace norma
