#pragma once

// How a prompt that is too long is shortened, as GenerateOptions::truncate describes it.

#include <functional>
#include <optional>
#include <vector>

#include "norma/model.h"

namespace norma {

class Truncation {
 public:
  using Render = std::function<chat::Prompt(const chat::Request&)>;

  Truncation(const GenerateOptions& options, int model_context);

  /// Drops turns from the start until it fits, several at a time. Instructions and the last turn stay.
  PreparedPrompt of_chat(chat::Request conversation, const Render& render) const;

  PreparedPrompt of_tokens(std::vector<Token> tokens, std::optional<Token> bos) const;

  /// Leaves the tokens as they are.
  PreparedPrompt whole(std::vector<Token> tokens, std::optional<chat::Prompt> rendered = {}) const;

 private:
  bool must_cut(size_t tokens) const { return is_allowed_ && tokens > size_t(most_tokens_); }

  int context_;
  int most_tokens_;
  bool is_allowed_;
  size_t target_;  ///< What a prompt that is too long is cut to.
  int kept_tokens_;
};

}  // namespace norma
