#pragma once

#include <span>

#include "models/checkpoint.h"
#include "models/heads/draft_head.h"
#include "models/heads/target.h"

namespace norma::models {

/// What Architecture is to a model.
struct HeadDesign {
  std::string_view architecture;  // As in "general.architecture".
  std::string_view name;
  DraftHead::Kind kind;

  /// Records the head's plan, returns its logits, and sets what else the file says of `head`.
  plan::Value (*describe)(plan::Builder, Target& model, DraftHead& head);

  Checkpoint checkpoint = {};
};

/// Those that have an architecture of their own.
std::span<const HeadDesign* const> head_designs();

/// MTP layers have their model's.
extern const HeadDesign mtp_design;

/// The keys and tensors that the model's first MTP layer needs: those of `file`, and else the model's.
gguf::File with_models_tensors(const gguf::File& file, const Target& model);

}  // namespace norma::models
