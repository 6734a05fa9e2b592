#pragma once

#include <span>
#include <string_view>

#include "base/error.h"
#include "base/token.h"

namespace norma::engine {

/// A prompt is longer than the context.
class ContextExceeded : public Error {
 public:
  ContextExceeded(size_t tokens, int limit)
      : Error(fmt::format("the prompt has {} tokens, which exceeds the available context size of {}", tokens,
                          limit)),
        prompt_tokens(tokens),
        context(limit) {}

  size_t prompt_tokens;
  int context;
};

inline void check_size(int value, int least, int most, std::string_view what) {
  if (value < least || value > most)
    fail("the {} is {}, but must be from {} to {}", what, value, least, most);
}

inline void check_tokens(std::span<const Token> tokens, int vocabulary_size) {
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary_size)
      fail("token {} is outside the vocabulary of {}", token, vocabulary_size);
  }
}

inline void check_prompt(std::span<const Token> tokens, int vocabulary_size, int context) {
  if (std::ssize(tokens) > context) throw ContextExceeded(tokens.size(), context);
  check_tokens(tokens, vocabulary_size);
}

}  // namespace norma::engine
