#include "engine/speculation/drafting.h"

#include "engine/loading/fit.h"
#include "engine/loading/placement.h"
#include "engine/speculation/draft_model.h"
#include "engine/speculation/head_drafter.h"

namespace norma::engine {
namespace {

LoadOptions small_model_options(LoadOptions options) {
  options.context = options.cache_tokens = 0;
  options.adapters.clear();
  options.tower.reset();
  place_as_companion(options);
  return options;
}

/// Of the tensors of a head's file that lie in the model's.
uint64_t bytes_in_both(const plan::Plan& head, const plan::Plan& model) {
  uint64_t bytes = 0;
  for (const gguf::Tensor& tensor : head.file->tensors()) {
    const gguf::Tensor* models = model.file->find(tensor.name);
    if (models != nullptr && models->data.data() == tensor.data.data()) bytes += tensor.data.size();
  }
  return bytes;
}

LoadOptions head_options(const plan::BackendOptions& sizes, const LoadOptions& asked) {
  LoadOptions options = small_model_options(asked);
  options.cache_tokens =
      static_cast<int>(std::min<int64_t>(int64_t{sizes.pages} * plan::page_size, INT_MAX - plan::page_size));
  options.batch_size = std::clamp(sizes.batch_size, 2 * plan::max_tree_batch, ModelOptions().batch_size);
  options.packed_weights = sizes.packed_weights;
  options.holds_file_later = true;
  return options;
}

plan::Plan within(const plan::BackendOptions& sizes, plan::Plan head) {
  head.context = sizes.context;
  return head;
}

/// A head in the model's file, or one that borrows from it, adds only what is its own.
uint64_t head_memory(const plan::Plan& head, const plan::BackendOptions& sizes, const plan::Plan& model,
                     const LoadOptions& options) {
  std::set<plan::Matrix> borrowed;
  for (const plan::Node& node : model.nodes) {
    if (const plan::Matrix* matrix = node.traits().weights) borrowed.insert(*matrix);
  }
  plan::Plan own = head;
  for (plan::Node& node : own.nodes) {
    const plan::Matrix* matrix = node.traits().weights;
    if (matrix != nullptr && borrowed.contains(*matrix)) node.op = plan::Add{};
  }
  return memory_needed(own, sizes, options) - bytes_in_both(head, model);
}

}  // namespace

DraftedPlan::DraftedPlan(std::shared_ptr<const gguf::File> file, const LoadOptions& options,
                         std::shared_ptr<const gguf::File> draft)
    : model(checked_plan(std::move(file), options)) {
  if (!options.speculate) return;
  if (draft && !models::is_draft_head(*draft)) {
    small_model = std::move(draft);
  } else {
    is_head_its_own = !draft;
    head = models::attach_head(model, draft);
  }
}

LoadOptions DraftedPlan::beside_drafter(LoadOptions options) const {
  options.leaves_room_for_draft = head || small_model;
  if (head) options.drafter_bytes = bytes_of_matrices(head->plan);
  if (small_model) options.drafter_bytes = plan::footprint({.file = small_model}, {}).weights;
  options.holds_file_later = head.has_value();
  if (head) options.packed_weights = std::make_shared<plan::PackedWeights>();
  return options;
}

uint64_t DraftedPlan::drafter_memory(const plan::BackendOptions& sizes, const LoadOptions& options,
                                     uint64_t memory) const {
  if (head) {
    const plan::Plan plan = within(sizes, head->plan);
    return head_memory(plan, fitted_options(plan, head_options(sizes, options), memory), model, options);
  }
  if (!small_model) return 0;
  const LoadOptions own = small_model_options(options);
  const plan::Plan plan = checked_plan(small_model, own);
  return memory_needed(plan, fitted_options(plan, own, memory), own);
}

DraftedModel::DraftedModel(const DraftedPlan& plans, const LoadOptions& options)
    : model_(plans.model, plans.beside_drafter(options)), head_(plans.head) {
  LoadOptions shared = options;
  shared.runtime = model_.runtime();
  if (head_) {
    try {
      drafter_.emplace(within(model_.options(), head_->plan), head_options(model_.options(), shared));
    } catch (const plan::OutOfMemory& error) {
      if (!plans.is_head_its_own) throw;
      options.notify(fmt::format("the model's draft head is not used: {}", error.what()));
    }
    model_.hold_file(options, drafter_ ? &*drafter_ : nullptr);
  } else if (plans.small_model) {
    drafter_.emplace(plans.small_model, small_model_options(shared));
    drafter_->expect_logits();
    drafter_->expect_to_follow_text();
    check_same_vocabulary(model_, *drafter_);
  }
}

uint64_t DraftedModel::drafter_memory(const LoadOptions& options) const {
  if (!drafter_) return 0;
  return head_ ? head_memory(drafter_->plan(), drafter_->options(), model_.plan(), options)
               : memory_needed(drafter_->plan(), drafter_->options(), options);
}

HeadCache DraftedModel::head_cache() {
  if (!head_ || !drafter_) return {};
  return {&drafter_->backend(), plan::footprint(drafter_->plan(), drafter_->options()).window};
}

std::unique_ptr<Drafter> DraftedModel::new_drafter(const Stopwatch& now) {
  if (!drafter_) return nullptr;
  const plan::BackendOptions& sizes = drafter_->options();
  if (head_)
    return std::make_unique<HeadDrafter>(*head_, drafter_->backend(), sizes, model_.vocabulary_size(), now);
  return std::make_unique<DraftModel>(drafter_->backend(), sizes, plan::footprint(drafter_->plan(), sizes),
                                      std::min(drafter_->vocabulary_size(), model_.vocabulary_size()), now);
}

}  // namespace norma::engine
