#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "grammar/grammar.h"
#include "grammar/lexicon.h"
#include "text/token_mask.h"

namespace norma::grammar {

class Masker;

/// Follows one output through a grammar. Whatever it allows can be completed.
///
///     const Token token = sampler.sample(logits, history, &matcher.allowed());
///     matcher.accept(token);
///
/// A copy is a cheap checkpoint. Copies share what they have learned, so keep them on one thread.
class Matcher {
 public:
  /// The grammar and the lexicon are of the same tokenizer.
  Matcher(Grammar grammar, Lexicon lexicon);

  /// The tokens that may come next, with those that end generation if the output is complete. Valid until
  /// this matcher next changes.
  const text::TokenMask& allowed();

  bool allows(Token token);

  /// Throws unless the token is allowed.
  void accept(Token token);

  /// Whether the output may end here.
  bool is_complete();

  /// Up to `most` tokens that spell the only text that can come next, as the tokenizer would. The model may
  /// spell it otherwise, so they are a draft to check.
  std::vector<Token> forced(size_t most);

 private:
  uint32_t after(uint32_t state, Token token);

  std::shared_ptr<Masker> masker_;
  uint32_t state_;
  size_t bytes_kept_ = 0;  ///< By the last fresh start of masker_.
};

}  // namespace norma::grammar
