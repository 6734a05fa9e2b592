#include "models/heads/draft_head.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "models/heads/design.h"

namespace norma::models {

extern const HeadDesign dflash_design;
extern const HeadDesign eagle3_design;
extern const HeadDesign gemma4_assistant_design;

namespace {

const HeadDesign* design_named_in(const gguf::File& file) {
  const auto architecture = file.metadata().get<std::string_view>("general.architecture", "");
  for (const HeadDesign* design : head_designs()) {
    if (design->architecture == architecture) return design;
  }
  return nullptr;
}

bool has_tensor_with(const gguf::File& file, std::string_view part) {
  return std::ranges::any_of(file.tensors(),
                             [&](const gguf::Tensor& tensor) { return tensor.name.find(part) != part.npos; });
}

/// A fine-tune may rename a few tokens, and its base's head still fits.
void check_heads_vocabulary(const gguf::File& head, const plan::Plan& model) {
  const auto tokens_of = [](const gguf::File& file) {
    return file.metadata().get<std::vector<std::string_view>>("tokenizer.ggml.tokens", {});
  };
  const auto expect_size = [](int64_t size, int64_t models) {
    if (size != models)
      fail("the draft head is for a vocabulary of {} tokens, but this model has {}", size, models);
  };
  const auto architecture = head.metadata().get<std::string_view>("general.architecture");
  const std::vector<std::string_view> tokens = tokens_of(head);
  const std::vector<std::string_view> models = tokens_of(*model.file);
  if (tokens.empty() || models.empty()) {
    return expect_size(head.metadata().get(fmt::format("{}.vocab_size", architecture), model.vocabulary_size),
                       model.vocabulary_size);
  }
  expect_size(std::ssize(tokens), std::ssize(models));
  size_t renamed = 0;
  for (size_t i = 0; i < tokens.size(); ++i) renamed += tokens[i] != models[i] ? 1 : 0;
  if (renamed <= tokens.size() / 10) return;
  const auto [token, models_token] = std::ranges::mismatch(tokens, models);
  fail("the draft head is for another vocabulary: its token {} is '{}', but this model's is '{}'",
       token - tokens.begin(), printable(*token), printable(*models_token));
}

/// The head's file, which also keeps alive the weights that it borrows.
std::shared_ptr<const gguf::File> beside_model(const gguf::File& file, const plan::Plan& model) {
  gguf::Metadata metadata = file.metadata();
  if (model.file->metadata().get(plan::follow_llama_cpp_key, false))
    metadata.set(plan::follow_llama_cpp_key, true);
  const gguf::File joined = file.joined_by(*model.file);
  return std::make_shared<gguf::File>(
      joined.with(std::move(metadata), {file.tensors().begin(), file.tensors().end()}, model.file));
}

void add_features(plan::Plan& model, const std::vector<plan::NodeId>& taps) {
  plan::Rearrange joined;
  int width = 0;
  for (int i = 0; i < std::ssize(taps); ++i) {
    joined.pieces.push_back({i, 0, model.nodes[taps[i]].width});
    width += joined.pieces.back().size;
  }
  const plan::NodeId features = model.add({"features", std::move(joined), taps, width});
  model.outputs.push_back({"features", features, plan::Rows::All});
}

/// The model's plan is changed only if this succeeds.
DraftHead head_from(plan::Plan& model, const gguf::File& file) {
  Target target(model);
  const HeadDesign* named = design_named_in(file);
  const HeadDesign& design = named != nullptr ? *named : mtp_design;
  const auto source = beside_model(named != nullptr ? file : with_models_tensors(file, target), model);
  if (&file != model.file.get()) check_heads_vocabulary(file, model);

  DraftHead head{std::string(design.name), design.kind, plan::Plan{}};
  head.plan = plan::Builder::record_beside(model, source,
                                           [&](plan::Builder b) { return design.describe(b, target, head); });
  head.plan.own_weights.insert(head.plan.own_weights.end(), model.own_weights.begin(),
                               model.own_weights.end());
  add_features(model, target.taps());
  return head;
}

}  // namespace

std::span<const HeadDesign* const> head_designs() {
  static constexpr std::array all{&dflash_design, &eagle3_design, &gemma4_assistant_design};
  return all;
}

bool is_draft_head(const gguf::File& file) {
  return design_named_in(file) != nullptr ||
         (has_tensor_with(file, ".nextn.") && !has_tensor_with(file, "blk.0."));
}

std::optional<DraftHead> attach_head(plan::Plan& model, const std::shared_ptr<const gguf::File>& file) {
  if (file != nullptr) return head_from(model, *file);
  if (!has_tensor_with(*model.file, ".nextn.")) return std::nullopt;
  try {
    return head_from(model, *model.file);
  } catch (const Error&) {  // Nobody asked for these layers, and the model runs without them.
    return std::nullopt;
  }
}

}  // namespace norma::models
