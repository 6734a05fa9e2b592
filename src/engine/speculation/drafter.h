#pragma once

#include <span>

#include "engine/kv_cache/prefix.h"
#include "norma/generation.h"

namespace norma::engine {

/// Something cheaper than the model that follows its sequences, and has logits for what may come next.
class Drafter {
 public:
  /// A running sequence.
  struct Text {
    int slot;
    const Prefix& computed;
    std::span<const Token> tokens;
  };

  virtual ~Drafter() = default;

  /// A sequence has taken the slot.
  virtual void begin(int /*slot*/) {}

  /// Takes the model's rows of features for computed tokens, from that at `position` on.
  virtual void observe(const Text& /*text*/, std::span<const float> /*features*/, int /*position*/) {}

  /// Finishes its work on the sequence's pages, which are about to be shared or to leave the slot.
  virtual void settle(const Text& /*text*/) {}

  /// The logits after the tokens, with room to look `ahead` more. Empty if it cannot give them in this step.
  virtual std::span<const float> follow(const Text& text, int ahead) = 0;

  /// The logits after one more token, which the next follow() forgets. Empty if it sees no further.
  virtual std::span<const float> look_ahead(Token token) = 0;

  /// How long a token has been taking, or 0 before the first.
  virtual Seconds step_time() const = 0;
};

/// A running mean that an interruption hardly moves.
inline Seconds with_sample(Seconds mean, Seconds time) {
  return mean == Seconds{} ? time : std::min(0.9 * mean + 0.1 * std::min(time, 2 * mean), 2 * time);
}

}  // namespace norma::engine
