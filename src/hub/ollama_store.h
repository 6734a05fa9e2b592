#pragma once

#include "hub/catalog.h"

namespace norma::hub {

/// Adds each model of Ollama's that has GGUF weights on this machine. One that cannot be read is left out.
void add_ollama_store(Catalog& models, const std::filesystem::path& store);

}  // namespace norma::hub
