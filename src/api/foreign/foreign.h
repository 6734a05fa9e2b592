#pragma once

// What the C and Python interfaces share: arguments and results as JSON. An option with no meaning in a call
// is refused by name.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "json/json.h"
#include "norma/model.h"

namespace norma::foreign {

/// An Error calls the text `name`.
Json parse(std::string_view text, std::string_view name);

ModelOptions model_options(std::string_view options);
EncodeOptions encode_options(std::string_view options);
ControlTokens decode_options(std::string_view options);
EmbeddingRequest embedding_request(std::vector<std::string> texts, std::string_view options);
RerankRequest rerank_request(std::string query, std::vector<std::string> documents, std::string_view options);

struct Generation {
  std::vector<Prompt> prompts;
  GenerateOptions options;
};

/// Each prompt is a string, an array of token ids, or an array of messages, whose parts may refer to
/// `images`.
Generation generation(const Model& model, std::span<const Json> prompts, std::string_view options,
                      std::span<const Image> images = {});

/// Runs it. An error names the prompt only if there are several.
std::vector<Result> complete(const Model& model, const Generation& generation, const Callbacks& callbacks);

/// An object of the file's keys.
std::string metadata_of(const Model& model, std::string_view options);

/// The model's sizes, and its statistics.
std::string json_of(const Model& model);
std::string json_of(const Result& result);

/// What an event adds to a completion.
struct Chunk {
  std::string content;
  std::string json;
};

/// Nothing for an event that is about the whole request.
std::optional<Chunk> chunk_of(size_t prompt, const Event& event);

/// Normalises rows, with a weight and a bias of which either may be empty.
struct NormCall {
  bool centres;  ///< LayerNorm, not RMSNorm.
  float epsilon;
  size_t row_size;
  std::span<const float> weight;
  std::span<const float> bias;

  void operator()(std::span<const float> x, std::span<float> out) const;
};

}  // namespace norma::foreign
