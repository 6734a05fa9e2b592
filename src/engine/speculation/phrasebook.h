#pragma once

#include <map>
#include <optional>
#include <span>

#include "text/tokenizer.h"

namespace norma::engine {

/// Stock phrases of English, to guess from where a text has nothing of its own to repeat.
class Phrasebook {
 public:
  struct Match {
    Token next;
    int length;  ///< 1 or 2.
  };

  Phrasebook() = default;
  explicit Phrasebook(const text::Tokenizer& tokenizer);

  std::optional<Match> after(std::span<const Token> tokens) const;

 private:
  using Context = std::pair<Token, Token>;
  static constexpr Token any_token = -1;

  std::map<Context, Token> next_;
};

}  // namespace norma::engine
