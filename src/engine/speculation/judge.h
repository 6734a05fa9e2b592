#pragma once

#include <array>

#include "engine/speculation/ballot.h"

namespace norma::engine {

/// Turns a ballot into chances, and learns from what comes how far to trust each source. It is a softmax
/// regression, in which a token's score is the sum of its votes' and "none of these" scores 0.
class Judge {
 public:
  /// For a vote as such, for its being its token's first, for its share, and for the logarithm of that.
  using Weights = std::array<float, 4>;

  /// By Ballot::takes_likeliest, source and grade.
  using Table = std::array<Weights, size_t{2} * Ballot::sources * Ballot::grades>;

  /// It starts from what `simulate_speculation` fitted.
  Judge();
  explicit Judge(const Table& weights) : weights_(weights) {}

  const Table& weights() const { return weights_; }

  /// Each token of the ballot with its chance, the likeliest first.
  std::vector<Hint> chances(const Ballot& ballot) const;

  /// Returns the chances that it gave before.
  std::vector<Hint> learn(const Ballot& ballot, Token next, float rate = 0.01f);

 private:
  Table weights_;
};

}  // namespace norma::engine
