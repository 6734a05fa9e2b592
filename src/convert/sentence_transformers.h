#pragma once

// What the files of sentence-transformers say beyond the model itself. What a GGUF file cannot say is
// refused.

#include <filesystem>
#include <string_view>

#include "models/checkpoint.h"

namespace norma::convert {

/// Records the pooling, and the length of text that the model was tuned for.
void map_sentence_settings(models::Mapping& mapping, const std::filesystem::path& folder);

/// Changes the tokenizer's keys, if texts are to be put in lower case first.
void add_sentence_casing(gguf::Metadata& metadata, const std::filesystem::path& folder);

bool is_sentence_settings_file(std::string_view path);

bool is_encoder(const models::Mapping& mapping);
bool is_for_embedding(const models::Mapping& mapping);

}  // namespace norma::convert
