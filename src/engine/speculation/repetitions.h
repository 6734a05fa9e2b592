#pragma once

#include <span>
#include <unordered_map>

#include "engine/speculation/ballot.h"

namespace norma::engine {

/// Prompt lookup: finds where one text ended as it does now.
class Repetitions {
 public:
  /// `text` only ever grows.
  void catch_up(std::span<const Token> text, int prompt_size);

  /// `text` is the same, and then any guesses.
  void vote(std::span<const Token> text, Ballot& ballot) const;

 private:
  int known_ = 0;
  int prompt_size_ = 0;

  /// Where each token, and each pair of tokens, ends and is known to have a successor.
  std::unordered_map<uint64_t, std::vector<int>> places_;
};

}  // namespace norma::engine
