#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "chat/replies/reply.h"
#include "engine/checks.h"
#include "norma/generation.h"
#include "text/sampling/sampler.h"

namespace norma::engine {

/// What is asked of the scheduler.
struct Request : GenerateOptions {
  std::vector<Token> prompt;
  /// If set, the output is read as the reply to this, and held to its chat::reply_grammar unless the
  /// constraint is a grammar or a regular expression. Its tokens are ignored in favour of `prompt`.
  std::optional<chat::Prompt> chat = {};
  /// If set, it gets the logits of each token of the prompt in turn, on the thread that runs the model.
  std::function<void(std::span<const float>)> on_prompt_logits = {};
  int truncated_tokens = 0;  ///< What the prompt has lost already.
  std::vector<chat::PromptImage> images = {};

  bool wants_every_position() const { return prompt_logprobs || on_prompt_logits; }
};

}  // namespace norma::engine
