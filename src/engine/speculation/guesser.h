#pragma once

#include <functional>

#include "engine/speculation/calibration.h"
#include "engine/speculation/experience.h"
#include "engine/speculation/guess_tree.h"
#include "engine/speculation/phrasebook.h"
#include "engine/speculation/repetitions.h"

namespace norma::engine {

/// Told of each ballot whose text was right, and of the token that came next.
using OutcomeListener = std::function<void(const Ballot&, Token next)>;

/// What one sequence knows that could tell how it goes on.
class Guesser {
 public:
  Guesser(std::shared_ptr<Experience> experience, int prompt_size)
      : experience_(std::move(experience)), prompt_size_(prompt_size) {}

  /// Learns from what came of the last tree, and plants a new one. `tokens` only ever grows.
  void catch_up(std::span<const Token> tokens, const OutcomeListener& on_outcome);

  GuessTree& tree() { return tree_; }

  /// Each token of the ballot with its chance in this text, the likeliest first.
  std::vector<Hint> chances(const Ballot& ballot) const;

  /// The sequence and the guesses up to the tree's newest node. It lasts until the next call.
  std::span<const Token> text_to_newest();

  /// On what follows that text.
  Ballot recall(const Phrasebook& phrasebook) const;

  /// Takes what the model found likeliest after some tokens, which need not be the sequence's.
  void learn(std::span<const Token> text, std::span<const Hint> likeliest) {
    experience_->successors.learn(text, likeliest);
  }

  /// The same for the row from which the sequence's newest token was chosen.
  void note_last_choice(std::span<const Hint> likeliest) {
    last_choice_.assign(likeliest.begin(), likeliest.end());
  }

  /// How often the likeliest token is right where the drafter has a say.
  double drafter_rate() const { return drafter_rate_; }

  /// So that a drafter that has done badly gets another try.
  void forgive_drafter() { drafter_rate_ += (usual_drafter_rate - drafter_rate_) / 256; }

 private:
  static constexpr double usual_drafter_rate = 0.65;

  void score(const Ballot& ballot, Token next);

  std::shared_ptr<Experience> experience_;
  int prompt_size_;
  std::vector<Token> text_;
  int known_ = 0;  // Of text_.
  Repetitions repetitions_;
  Calibration calibration_;
  std::vector<Hint> last_choice_;
  GuessTree tree_;
  double drafter_rate_ = usual_drafter_rate;
};

}  // namespace norma::engine
