#pragma once

#include <optional>
#include <span>

#include "engine/speculation/ballot.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::engine {

/// Stock phrases of English, JSON and Python, to guess from where a text has nothing of its own to repeat.
/// They are kept as text, so they suit any vocabulary and cost nothing at load. One thread uses it.
class Phrasebook {
 public:
  /// With no tokenizer it knows no phrase.
  explicit Phrasebook(std::optional<text::Tokenizer> tokenizer = {}) : tokenizer_(std::move(tokenizer)) {}

  /// For what follows each context that the text ends with.
  void vote(std::span<const Token> text, Ballot& ballot) const;

 private:
  Token first_token(size_t phrase) const;

  std::optional<text::Tokenizer> tokenizer_;
  mutable std::vector<Token> first_tokens_;  // Of each phrase's next piece, or -1 until it is needed.
};

}  // namespace norma::engine
