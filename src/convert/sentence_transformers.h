#pragma once

// What the files of sentence-transformers say beyond the model itself. What a GGUF file cannot say is
// refused.

#include <filesystem>
#include <string_view>

#include "convert/safetensors.h"
#include "models/checkpoint.h"

namespace norma::convert {

/// Records the pooling, Dense modules and default prompt, and the length of text that the model was tuned
/// for.
void map_sentence_settings(models::Mapping& mapping, const std::filesystem::path& folder);

/// Adds the weights of the Dense modules, under the names that they have in GGUF.
void append_dense_tensors(std::vector<SourceTensor>& tensors, const std::filesystem::path& folder,
                          const models::Mapping& mapping);

/// Changes the tokenizer's keys, if texts are to be put in lower case first.
void add_sentence_casing(gguf::Metadata& metadata, const std::filesystem::path& folder);

bool is_sentence_settings_file(std::string_view path);

bool is_encoder(const models::Mapping& mapping);
bool is_for_embedding(const models::Mapping& mapping);

}  // namespace norma::convert
