#pragma once

#include <span>
#include <string_view>

#include "base/error.h"
#include "norma/basics.h"

namespace norma::engine {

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
