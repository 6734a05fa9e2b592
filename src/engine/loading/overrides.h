#pragma once

#include <filesystem>
#include <memory>

#include "gguf/file.h"
#include "norma/overrides.h"

namespace norma::engine {

/// The file as it would be with the overrides among its keys. Their effect is not checked.
gguf::File overridden(const gguf::File& file, const Overrides& overrides);

/// Opens a model with its overrides. One that could have no effect is an Error that names it.
std::shared_ptr<const gguf::File> open_model(const std::filesystem::path& path, const Overrides& overrides);
std::shared_ptr<const gguf::File> open_model(const gguf::File& stored, const Overrides& overrides);

}  // namespace norma::engine
