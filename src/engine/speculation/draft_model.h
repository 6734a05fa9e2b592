#pragma once

#include "engine/kv_cache/prefix.h"
#include "engine/loading/model_runner.h"
#include "engine/speculation/drafter.h"
#include "engine/speculation/step_costs.h"

namespace norma::engine {

/// An Error that names the difference, unless each token means the same to both models.
void check_same_vocabulary(const ModelRunner& model, const ModelRunner& draft);

/// A small model that follows the running sequences, and can look a few tokens ahead of each.
class DraftModel final : public Drafter {
 public:
  /// The vocabulary is that of the tokens which both models have.
  DraftModel(plan::Backend& backend, const plan::BackendOptions& sizes, const plan::Footprint& footprint,
             int vocabulary_size, Stopwatch now);

  /// Empty if there is no room, or if it takes more than one batch to catch up.
  std::span<const float> follow(const Text& text, int ahead) override;
  std::span<const float> look_ahead(Token token) override;
  Seconds step_time() const override { return step_time_; }

 private:
  std::span<const float> run(std::span<const Token> tokens, int wanted);

  plan::BackendOptions sizes_;
  int vocabulary_size_;
  Stopwatch now_;
  PagePool pool_;
  std::vector<Prefix> known_;  // For each slot.
  int slot_ = 0;
  int length_ = 0;
  int position_ = 0;
  Seconds step_time_{};
};

}  // namespace norma::engine
