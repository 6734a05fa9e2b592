#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "norma/basics.h"
#include "plan/plan.h"

namespace norma::models {

/// A small network that reads a model's inner values, and predicts the tokens after the model's next.
///
/// Its plan has a row for each of the model's, at the same position. That row has the token that came next,
/// the model's `features`, a `state` of zeros and an `is_guess` of 0. The rows that look further ahead have
/// an `is_guess` of 1.
struct DraftHead {
  /// The plan's inputs, in order, which it may not all read. Its outputs are the logits and, unless it is a
  /// Block, the next `state`.
  enum Input { features, state, is_guess, input_count };

  enum class Kind {
    /// A guess has the next position, the state that the row before gave, and features of zeros.
    Chained,
    /// A guess has the position and the features of the model's last row, and the state that the row before
    /// gave. It reads the model's keys and values, which are among the features.
    InPlace,
    /// The model's rows need no token and give no logits. A block follows them, with features of zeros: the
    /// next token, and then a `mask` for each guess. Its rows see one another through their Coordinates.
    Block,
  };

  std::string name;  // Of its design, such as "EAGLE-3".
  Kind kind;
  plan::Plan plan;

  /// Empty, or the model's token for each of the logits.
  std::vector<Token> tokens = {};

  int most_guesses = 15;
  Token mask = 0;
  bool is_block_causal = false;  // Then a Block's rows see only those before them, and need no Coordinates.
};

/// Whether a file is a head for some model, and no model itself.
bool is_draft_head(const gguf::File& file);

/// The head in `file`, or with none, in the model's own file if that has one that runs. The model's plan
/// gains a last output: the features, for all rows. A head in `file` that does not fit is an Error that says
/// why.
std::optional<DraftHead> attach_head(plan::Plan& model, const std::shared_ptr<const gguf::File>& file);

}  // namespace norma::models
