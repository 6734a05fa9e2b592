#pragma once

// What a Model's calls return.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "norma/embedding.h"
#include "norma/generation.h"

namespace norma {

/// One completion of a prompt.
struct Output {
  /// If the prompt is not a chat, all the text is its content.
  chat::Message message = {"assistant", ""};
  /// All that were generated, so with those of a stop string and the one that ended the text.
  std::vector<Token> tokens = {};
  /// If asked for, one for each token.
  std::vector<Logprobs> logprobs = {};
  FinishReason reason = FinishReason::EndToken;
  std::string stop_string = {};
};

/// All that came of one prompt.
struct NORMA_EXPORT Result {
  std::vector<Output> outputs = {{}};
  /// If asked for, one for each token of the prompt but the first.
  std::vector<Logprobs> prompt_logprobs = {};
  Done totals = {};

  /// The content of the first completion.
  const std::string& text() const { return outputs.at(0).message.content; }

  /// Builds the result from a request's events. Throws the cause of a Failed, and Interrupted for Cancelled.
  /// Until the last event, it has the tokens, the counts, the content and the reasoning so far.
  void add(const Event& event);
};

/// A row for each token: the scores of the tokens that could follow it.
struct Logits {
  size_t vocabulary_size = 0;
  std::vector<float> values = {};

  size_t size() const { return values.empty() ? 0 : values.size() / vocabulary_size; }
  std::span<const float> operator[](size_t position) const {
    return std::span(values).subspan(position * vocabulary_size, vocabulary_size);
  }
};

/// What was loaded, and the sizes that were chosen.
struct ModelInfo {
  std::string architecture;
  int64_t parameters;
  Task task;
  int dimensions;  ///< Of an embedding. 0 unless the task is to embed.
  int vocabulary_size;
  /// A model with no vocabulary takes and gives only tokens.
  bool has_vocabulary;
  /// Whether the file or the options gave one. Without one, a chat is written in ChatML.
  bool has_chat_template;
  int context;
  int trained_context;
  int threads;
  int sequences;
  int64_t cache_tokens;  ///< What the KV cache holds, for all sequences together.
  int64_t weight_bytes;
  std::string weight_type;       ///< The one that holds the most weights, such as "Q4_K".
  uint64_t fingerprint;          ///< Tells files apart, by the first bytes of each tensor.
  std::string image_tower = {};  ///< Its type, such as "gemma3". Empty if the model reads no images.
  int64_t memory_bytes = 0;      ///< About the most that it takes, with full caches and all of it on the CPU.
};

// Each is one line for a log.
NORMA_EXPORT std::string describe(const ModelInfo& info);
NORMA_EXPORT std::string describe(const Done& totals);
/// What Model::sampling() took from the file. Empty if that changed nothing.
NORMA_EXPORT std::string describe_defaults(const SamplingOptions& sampling);

}  // namespace norma
