#include "server/served_model.h"

#include <random>

#include "api/json/reading.h"
#include "base/error.h"

namespace norma::server {

ModelOptions ModelSettings::suited_options() const {
  if (!has_common_context || options.context == 0 || options.overrides.rope_scale != 0) return options;
  ModelOptions suited = options;
  suited.context = 0;
  const ModelInfo own = preview(path, suited);
  // An embedder may have been tuned for less than it has positions for.
  suited.context = std::min(options.context, own.task == Task::Generate ? own.trained_context : own.context);
  return suited;
}

ServedModel::ServedModel(ModelSettings settings, const Callbacks& callbacks)
    : Model(settings.path, settings.suited_options(), callbacks), settings_(std::move(settings)) {
  if (settings_.alias.empty()) settings_.alias = settings_.path.stem().string();
  // A bad template and bad defaults are found now, and not blamed on each request.
  if (has_vocabulary()) chat_template();
  SamplingOptions& defaults = settings_.defaults.generation.sampling;
  defaults = sampling(defaults);
  const auto& notify = settings_.options.on_notice;
  if (const std::string line = describe_defaults(defaults); notify && !line.empty()) notify(line);
  for (const LogitBias& bias : defaults.logit_bias) {
    if (has_vocabulary()) tokenizer().bytes(bias.token);
  }
}

ServedModel ServedModel::as(std::string name, const hub::Recipe& recipe) const {
  ServedModel other = *this;
  CompletionRequest& defaults = other.settings_.defaults;
  defaults.system = recipe.system;
  if (!recipe.parameters.empty()) {
    const Json parameters = Json::parse(recipe.parameters);
    read_ollama_options(*this, Field(parameters, name + ".parameters"), defaults.generation);
  }
  other.settings_.alias = std::move(name);
  return other;
}

std::string ServedModel::description() const {
  if (task() != Task::Generate) {
    return fmt::format("{} for {} (threads {}, context {})", name(),
                       task() == Task::Embed ? "embeddings" : "reranking", info().threads, context());
  }
  return fmt::format("{} (threads {}, context {}, KV cache {} tokens, {} sequences at once)", name(),
                     info().threads, context(), info().cache_tokens, sequences());
}

std::string_view ServedModel::token_bytes(std::optional<Token> token) const {
  return has_vocabulary() && token && *token < tokenizer().size() ? tokenizer().bytes(*token) : "";
}

std::string ServedModel::spelled(std::span<const Token> tokens) const {
  return has_vocabulary() ? tokenizer().decode(tokens, ControlTokens::show) : "";
}

uint64_t random_seed() { return std::random_device()(); }

}  // namespace norma::server
