#pragma once

#include <algorithm>
#include <array>
#include <unordered_map>

#include "engine/speculation/phrasebook.h"

namespace norma::engine {

/// How often one kind of guess is right. It starts from what recorded generations showed.
class HitRate {
 public:
  constexpr HitRate(double prior) : prior_(prior) {}

  double chance() const { return (hits_ + prior_weight * prior_) / (tries_ + prior_weight); }

  void record(bool is_hit) {
    fade();
    hits_ += is_hit ? 1 : 0;
    tries_ += 1;
  }

  /// Old results count for a little less.
  void fade() {
    hits_ *= 0.99;
    tries_ *= 0.99;
  }

 private:
  static constexpr double prior_weight = 12;

  double prior_;
  double hits_ = 0;
  double tries_ = 0;
};

/// How well the stock phrases suit one text: their hits, over those that their chances promised.
class PhraseFit {
 public:
  double chance(const Phrasebook::Match& phrase) const {
    return std::min(0.9, phrase.chance * (hits_ + 0.8 * prior_weight) / (promised_ + prior_weight));
  }

  void record(const Phrasebook::Match& phrase, Token next) {
    hits_ = 0.99 * hits_ + (phrase.next == next ? 1 : 0);
    promised_ = 0.99 * promised_ + phrase.chance;
  }

 private:
  static constexpr double prior_weight = 3;

  double hits_ = 0;
  double promised_ = 0;
};

/// Builds a chain of guesses at how one sequence goes on. It knows no other sequence's text.
class Guesser {
 public:
  struct Guess {
    Token token;
    double reach;  ///< The chance that it and all before it are right.
  };

  /// Scores the last chain against what came, and starts a new one. `tokens` only ever grows.
  void catch_up(std::span<const Token> tokens, int prompt_size, const Phrasebook& phrasebook);

  std::span<const Guess> chain() const { return chain_; }
  double reach() const { return chain_.empty() ? 1 : chain_.back().reach; }
  /// The sequence, and then the chain.
  std::span<const Token> text() const { return text_; }

  void add_forced(Token token) { add({token, forced_.chance(), &forced_}); }
  /// `probability` is the draft model's own.
  void add_drafted(Token token, double probability);
  /// From earlier text, or else a stock phrase. False if neither has an idea.
  bool add_recalled(const Phrasebook& phrasebook);
  void keep(size_t count);

  /// Of the draft model's guesses, whatever their probability.
  HitRate& draft_rate() { return any_drafted_; }

 private:
  struct Idea {
    Token token;
    double chance;
    HitRate* rate = nullptr;  // That learns whether it was right.
  };

  void add(const Idea& idea);
  std::optional<Idea> repetition();

  std::vector<Token> text_;
  int known_ = 0;  // Of text_.
  int prompt_size_ = 0;
  std::unordered_map<Token, std::vector<int>> places_;  // Where each token is known to have a successor.

  std::vector<Guess> chain_;
  std::vector<HitRate*> sources_;  // For each guess. So a guesser that has a chain is not to be moved.

  /// By the length of the match, and then by whether the matches agree.
  std::array<std::array<HitRate, 2>, 5> repeated_ = {
      {{0.10, 0.25}, {0.27, 0.47}, {0.33, 0.66}, {0.41, 0.84}, {0.5, 0.97}}};
  PhraseFit phrase_fit_;
  std::array<HitRate, 4> drafted_ = {0.3, 0.5, 0.7, 0.92};
  HitRate any_drafted_ = 0.65;
  HitRate forced_ = 0.85;
};

}  // namespace norma::engine
