#include "engine/images/opening.h"

#include "engine/checks.h"
#include "engine/loading/purpose.h"
#include "models/architecture.h"
#include "models/ollama/translation.h"
#include "models/towers/tower.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::engine {
namespace {

std::shared_ptr<const models::Tower> tower_for(const std::shared_ptr<const gguf::File>& model,
                                               const gguf::File& stored, const LoadOptions& options) {
  gguf::Metadata metadata = stored.metadata();
  metadata.set(plan::follow_llama_cpp_key, model->metadata().get(plan::follow_llama_cpp_key, false));
  auto tower = std::make_shared<models::Tower>(
      stored.with(std::move(metadata)),
      models::TokenLimits{options.image_min_tokens, options.image_max_tokens});
  const plan::Plan decoder = while_unchanged(
      *model, [&] { return models::describe(model, options.context, plan::port::result, tower->width()); });
  if (decoder.inputs.empty()) {
    throw models::Tower::Unsupported(
        fmt::format("images are not supported for architecture '{}'",
                    model->metadata().get<std::string_view>("general.architecture")));
  }
  if (!text::Tokenizer::present_in(model->metadata()))
    throw models::Tower::Unsupported("it has no vocabulary");
  return tower;
}

/// The file is mapped anew, as the model may put its own mapping out of use.
TowerChoice tower_within(const std::filesystem::path& path, const gguf::File& stored,
                         const std::shared_ptr<const gguf::File>& model, const LoadOptions& options) try {
  if (!models::ollama::tower_within(stored)) return {};
  return {tower_for(model, models::ollama::tower_within(gguf::File(path)).value_or(stored), options)};
} catch (const Error& error) {
  return {nullptr, fmt::format("the tower in its file cannot be used: {}", error.what())};
}

TowerChoice only_text(const Error& cause, const LoadOptions& options) {
  options.notify(fmt::format("the model reads only text: {}", cause.what()));
  return {nullptr, cause.what()};
}

TowerChoice named_tower(const std::shared_ptr<const gguf::File>& model, const LoadOptions& options) {
  const gguf::File named(options.mmproj);
  try {
    return {tower_for(model, models::ollama::tower_within(named).value_or(named), options)};
  } catch (const models::Tower::Unsupported& error) {
    return only_text(error, options);
  } catch (const Error& error) {
    fail("{}: {}", options.mmproj.string(), error.what());
  }
}

}  // namespace

TowerChoice open_tower(const std::filesystem::path& path, const gguf::File& stored,
                       const std::shared_ptr<const gguf::File>& model, const LoadOptions& options) {
  constexpr int most_tokens = 1 << 14;
  check_size(options.image_max_tokens, 0, most_tokens, "most tokens for an image");
  check_size(options.image_min_tokens, 0,
             options.image_max_tokens > 0 ? options.image_max_tokens : most_tokens,
             "fewest tokens for an image");
  if (!options.reads_images) return {nullptr, "it was loaded without its image tower (--no-mmproj)"};
  if (purpose_of(*model, options.task, options.pooling).task != Task::Generate) return {};
  if (options.mmproj.empty()) return tower_within(path, stored, model, options);

  // So that the tower is not blamed for a fault of the model's.
  while_unchanged(*model, [&] { models::describe(model, options.context); });
  try {
    return named_tower(model, options);
  } catch (const Error& error) {
    if (options.requires_mmproj) throw;
    return only_text(error, options);
  }
}

}  // namespace norma::engine
