#pragma once

#include "engine/speculation/drafter.h"
#include "engine/speculation/step_costs.h"
#include "models/heads/draft_head.h"

namespace norma::engine {

/// Runs a draft head. Its cache has the page numbers of the model's, so whatever prefix a sequence reuses,
/// the head has read.
class HeadDrafter final : public Drafter {
 public:
  /// The head and its back end outlive it.
  HeadDrafter(const models::DraftHead& head, plan::Backend& backend, const plan::BackendOptions& sizes,
              int vocabulary_size, Stopwatch now);

  void begin(int slot) override { backlogs_[slot] = {}; }
  void observe(const Text& text, std::span<const float> features, int position) override;
  void settle(const Text& text) override;
  std::span<const float> follow(const Text& text, int ahead) override;
  std::span<const float> look_ahead(Token token) override;
  Seconds step_time() const override { return step_time_; }

 private:
  /// Rows of the model that the head has still to read. They wait, so that it reads several at once.
  struct Backlog {
    int position = 0;
    std::vector<float> features;
  };

  /// The rows of one run.
  struct Rows {
    int position = 0;
    std::vector<Token> tokens;
    std::array<std::vector<float>, models::DraftHead::input_count> inputs;
    std::vector<plan::Coordinates> coordinates;
  };

  int waiting(const Text& text) const;
  void read_all_but(int kept, const Text& text);
  void take_from_backlog(int count, const Text& text);
  void add_row(Token token, std::span<const float> features, std::span<const float> state, bool is_guess);
  std::span<const float> draft_block(Token next, int ahead);
  plan::Outputs run(int wanted);
  std::span<const float> next_logits();
  std::span<const float> in_vocabulary(std::span<const float> logits);

  const models::DraftHead& head_;
  plan::Backend& backend_;
  plan::BackendOptions sizes_;
  Stopwatch now_;
  std::array<size_t, models::DraftHead::input_count> widths_{};
  std::vector<Backlog> backlogs_;  // For each slot.
  std::vector<float> logits_;      // Of the model's vocabulary.
  Seconds step_time_{};

  // Of the sequence that is being read or drafted.
  int slot_ = 0;
  std::span<const int> pages_;
  int end_ = 0;  // Of the positions that the pages hold.
  Rows rows_;
  plan::Outputs outputs_;

  std::span<const float> block_;  // The logits that have not been asked for yet.
  int block_used_ = 8;
};

}  // namespace norma::engine
