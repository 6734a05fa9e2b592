#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "norma/basics.h"

namespace norma::engine {

struct Hint {
  Token token;
  float share;  ///< Of its source's belief.
};

/// Who can tell what comes next.
enum class Source : uint8_t {
  // What the model found likeliest the other times that a text ended in the same few tokens.
  after_one,
  after_two,
  after_three,
  repetition,  ///< What followed the same tokens earlier in this text.
  phrase,
  runner_up,  ///< What the model last found likely, but did not choose.
  drafter,
  imitation,  ///< What the request's sampler would take from the drafter's logits.
  grammar,
};

/// What all the sources say of one position.
struct Ballot {
  static constexpr int sources = static_cast<int>(Source::grammar) + 1;

  /// A source sorts what it says by how much lies behind it.
  static constexpr int grades = 6;

  struct Vote {
    Hint hint;
    Source source;
    uint8_t grade;
  };

  void add(Source source, int grade, Hint hint) {
    votes.push_back({hint, source, static_cast<uint8_t>(std::min(grade, grades - 1))});
  }

  std::vector<Vote> votes;
  bool takes_likeliest = true;  ///< The sampler's draw here favours the model's first choice.
};

}  // namespace norma::engine
