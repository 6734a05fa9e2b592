#pragma once

// Ollama converts models itself, with its own names for architectures, keys and tensors, and leaves out
// settings that its engine knows. Such a file is translated as it is opened, so no other code meets them.

#include <optional>
#include <string>
#include <string_view>

#include "gguf/file.h"

namespace norma::models::ollama {

/// The text model in `stored`, as llama.cpp's converter would have written it. Any other file is unchanged.
/// A tensor that is only renamed keeps its `data`.
gguf::File translated(const gguf::File& stored);

/// The image tower in `stored`, as llama.cpp's converter would have written its file. Nothing if there is
/// none, or none of a kind that is known.
std::optional<gguf::File> tower_within(const gguf::File& stored);

/// What a key of either spelling is called in the translation of `stored`.
std::string translated_key(const gguf::File& stored, std::string_view key);

}  // namespace norma::models::ollama
