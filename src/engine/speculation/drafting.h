#pragma once

// A model, loaded together with what drafts for it.

#include "engine/loading/model_runner.h"
#include "engine/speculation/drafter.h"
#include "engine/speculation/step_costs.h"
#include "models/heads/draft_head.h"

namespace norma::engine {

/// The plan of a model that generates, and at most one of a head and a smaller model.
struct DraftedPlan {
  /// `draft` is a head, a model or null. With null, the model's own head is used if it has one.
  DraftedPlan(std::shared_ptr<const gguf::File> file, const LoadOptions& options,
              std::shared_ptr<const gguf::File> draft);

  /// The options for the model itself.
  LoadOptions beside_drafter(LoadOptions options) const;

  /// What the head or the smaller model would add on the CPU, beside a model of these sizes.
  uint64_t drafter_memory(const plan::BackendOptions& sizes, const LoadOptions& options,
                          uint64_t memory) const;

  plan::Plan model;
  std::optional<models::DraftHead> head;
  bool is_head_its_own = false;
  std::shared_ptr<const gguf::File> small_model;
};

class DraftedModel {
 public:
  DraftedModel(const DraftedPlan& plans, const LoadOptions& options);

  ModelRunner& model() { return model_; }
  const ModelRunner& model() const { return model_; }

  /// Of the head or the smaller model.
  uint64_t drafter_memory(const LoadOptions& options) const;

  HeadCache head_cache();

  /// Null if there is neither.
  std::unique_ptr<Drafter> new_drafter(const Stopwatch& now);

 private:
  ModelRunner model_;
  std::optional<models::DraftHead> head_;
  std::optional<ModelRunner> drafter_;
};

}  // namespace norma::engine
