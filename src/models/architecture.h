#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "models/checkpoint.h"
#include "plan/builder.h"

namespace norma::models {

/// What differs among the layers that predict further tokens. The rest is in heads/mtp.cpp.
struct MtpLayer {
  enum class Reads { Normed, Unnormed };  // The model's hidden state, and its own for the next guess.

  plan::Value (*describe)(plan::Builder layer, plan::Value x) = nullptr;
  Reads reads = Reads::Normed;
};

struct Architecture {
  std::string_view name;  // As in "general.architecture".

  /// Records the model from tokens to logits, or to an encoder's hidden states or scores.
  plan::Value (*describe)(plan::Builder);

  /// How to convert it from transformers. Empty if transformers does not have the model.
  Checkpoint checkpoint = {};

  /// Empty if it has none that run.
  MtpLayer mtp = {};
};

/// In order of name.
std::span<const Architecture* const> architectures();

const Architecture& architecture_named(std::string_view name);

/// The plan of a model file. `context` is the most positions in a sequence, or 0 for the model's own limit.
/// Of its outputs it keeps one. With an `image_width`, an architecture that takes images has ports for them.
plan::Plan describe(std::shared_ptr<const gguf::File> file, int context,
                    std::string_view output = plan::port::result, int image_width = 0);

}  // namespace norma::models
