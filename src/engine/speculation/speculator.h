#pragma once

#include "engine/constraints/slow_lane.h"
#include "engine/generation/completion.h"
#include "engine/speculation/drafter.h"
#include "engine/speculation/guesser.h"
#include "engine/speculation/likeliest.h"
#include "engine/speculation/step_costs.h"
#include "plan/backend.h"

namespace norma::engine {

struct SpeculatorOptions {
  Stopwatch now;
  Phrasebook phrasebook = Phrasebook();
  std::unique_ptr<Drafter> drafter = {};
  OutcomeListener on_outcome = {};
};

/// Decides which guessed tokens ride along in a decoding step. It affects only the speed: a guess counts
/// only if the completion then chooses that very token.
class Speculator {
 public:
  static constexpr int max_draft = 15;

  /// What the back end can check.
  enum class Shape {
    Trees,
    Chains,
    RewoundChains,  ///< After a miss, recurrent state goes back to the start of the step.
  };

  struct Stream {
    Completion& completion;
    Guesser& guesser;
    Allowance& allowance;
    Drafter::Text text;
    int room;         ///< The most guesses that it may have.
    int drafted = 0;  ///< How many of the guesser's tree to check.
  };

  explicit Speculator(SpeculatorOptions options) : options_(std::move(options)) {}

  /// For a new sequence.
  Guesser guesser_for(const Scope& scope, int prompt_size) { return {experiences_.of(scope), prompt_size}; }

  /// For a step that has `width` rows so far, and may have `limit`.
  void draft(std::span<Stream> streams, Shape shape, int width, int limit);

  /// Does some of a decoding step's work, whose time counts towards the step's cost.
  void timed(auto work) {
    const Seconds start = options_.now();
    work();
    spent_ += options_.now() - start;
  }
  void end_step(int sequences, int width) { costs_.record(sequences, width, std::exchange(spent_, {})); }

  /// Learns from the logits of a span's rows, all of them wanted. `before` are the tokens before the span.
  /// The sequence went on from row `last`.
  void learn(Guesser& guesser, std::span<const Token> before, const GuessTree::Rows& rows, int last,
             std::span<const float> logits);

  // For the drafter, if there is one. Its errors fail no request.
  void begin(int slot);
  void observe(const Drafter::Text& text, std::span<const float> features, int position);
  void settle(const Drafter::Text& text);

 private:
  class Growth;

  void choose(std::span<Stream> streams, Shape shape, int width, int limit) const;

  SpeculatorOptions options_;
  Experiences experiences_;
  Likeliest likeliest_;
  StepCosts costs_;
  Seconds spent_{};
};

}  // namespace norma::engine
