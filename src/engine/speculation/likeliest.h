#pragma once

#include "engine/speculation/ballot.h"
#include "text/sampling/candidates.h"

namespace norma::engine {

/// The largest logits of a row, in order, with their softmax among themselves.
class Likeliest {
 public:
  static constexpr int count = 12;

  /// They last until the next call.
  std::span<const Hint> of(std::span<const float> logits);

 private:
  text::Candidates candidates_;
  std::vector<Hint> hints_;
};

}  // namespace norma::engine
