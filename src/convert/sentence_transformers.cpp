#include "convert/sentence_transformers.h"

#include <algorithm>

#include "base/error.h"

namespace norma::convert {
namespace {

constexpr std::string_view kModulesFile = "modules.json";
constexpr std::string_view kTransformerFile = "sentence_bert_config.json";
constexpr std::string_view kPipelineFile = "config_sentence_transformers.json";

/// The values of "pooling_type".
enum class PoolingType { Mean = 1, First = 2, Last = 3, Rank = 4 };

std::string key_of(const models::Mapping& mapping, std::string_view key) {
  return fmt::format("{}.{}", mapping.architecture(), key);
}

/// A mode is named by "pooling_mode", or in older files by a flag of its own.
PoolingType read_pooling(const JsonNode& settings) {
  std::vector<std::pair<std::string_view, JsonNode>> modes;
  if (const JsonNode named = settings["pooling_mode"]) {
    for (const JsonNode& mode : named.is_array() ? named.elements() : std::vector{named})
      modes.emplace_back(mode.get<std::string_view>(), mode);
  } else {
    constexpr std::string_view prefix = "pooling_mode_";
    for (const auto& [key, flag] : settings.members()) {
      if (key.starts_with(prefix) && flag.get(false)) modes.emplace_back(key.substr(prefix.size()), flag);
    }
  }
  if (!settings["include_prompt"].get(true)) settings["include_prompt"].refuse("every token is pooled");
  if (modes.empty()) settings["pooling_mode"].refuse("it should name a pooling");
  if (modes.size() > 1) modes[1].second.refuse("poolings cannot be joined");

  const auto& [name, place] = modes[0];
  if (name == "mean" || name == "mean_tokens") return PoolingType::Mean;
  if (name == "cls" || name == "cls_token") return PoolingType::First;
  if (name == "lasttoken") return PoolingType::Last;
  place.refuse("only mean, CLS and last-token pooling are supported");
}

/// Vectors are scaled to unit length whether or not a module asks for it.
std::optional<PoolingType> read_modules(const std::filesystem::path& folder) {
  if (std::error_code absent; !exists(folder / kModulesFile, absent)) return std::nullopt;
  std::optional<PoolingType> pooling;
  for (const JsonNode& module : JsonNode::read(folder / kModulesFile).elements()) {
    const auto type = module["type"].get<std::string_view>();
    const auto path = module["path"].get<std::string_view>("");
    const std::string settings = fmt::format("{}/config.json", path);
    if (type.starts_with("sentence_transformers.") && type.ends_with(".Transformer")) {
      if (!path.empty()) module["path"].refuse("the model should be in the folder itself");
    } else if (type.ends_with(".Pooling") && !pooling) {
      if (!is_sentence_settings_file(settings))
        module["path"].refuse("it should be a name such as 1_Pooling");
      pooling = read_pooling(JsonNode::read(folder / settings));
    } else if (!type.ends_with(".Normalize")) {
      module["type"].refuse("only Transformer, Pooling and Normalize modules are supported");
    }
  }
  return pooling;
}

void map_tuned_length(models::Mapping& mapping, const std::filesystem::path& folder) {
  const JsonNode stated = JsonNode::read_if_present(folder / kTransformerFile)["max_seq_length"].otherwise(
      JsonNode::read_if_present(folder / "tokenizer_config.json")["model_max_length"]);
  if (stated && stated.get<double>() < mapping.metadata().get<int>(key_of(mapping, "context_length")))
    mapping.set_count("max_sequence_length", stated);
}

}  // namespace

void map_sentence_settings(models::Mapping& mapping, const std::filesystem::path& folder) {
  std::optional<PoolingType> pooling = read_modules(folder);
  if (mapping.metadata().contains(key_of(mapping, "classifier.output_labels"))) pooling = PoolingType::Rank;
  if (!pooling && !is_encoder(mapping)) return;
  // sentence-transformers gives a bare encoder the mean.
  mapping.set_count("pooling_type", static_cast<int>(pooling.value_or(PoolingType::Mean)));
  map_tuned_length(mapping, folder);

  const JsonNode pipeline = JsonNode::read_if_present(folder / kPipelineFile);
  if (const JsonNode name = pipeline["default_prompt_name"];
      name && !pipeline["prompts"][name.get<std::string_view>()].get<std::string_view>("").empty()) {
    name.refuse("texts are embedded as they are, with no prompt before them");
  }
  if (const JsonNode size = pipeline["truncate_dim"]) size.refuse("vectors are shortened only on request");
}

void add_sentence_casing(gguf::Metadata& metadata, const std::filesystem::path& folder) {
  const JsonNode lowers = JsonNode::read_if_present(folder / kTransformerFile)["do_lower_case"];
  if (!lowers.get(false)) return;
  if (metadata.get<std::string_view>("tokenizer.ggml.model") != "bert")
    lowers.refuse("only a WordPiece tokenizer can put text in lower case");
  metadata.set("tokenizer.ggml.normalizer.lowercase", true);
}

bool is_sentence_settings_file(std::string_view path) {
  return path == kModulesFile || path == kTransformerFile || path == kPipelineFile ||
         (path.ends_with("_Pooling/config.json") && std::ranges::count(path, '/') == 1);
}

bool is_encoder(const models::Mapping& mapping) {
  return !mapping.metadata().get(key_of(mapping, "attention.causal"), true);
}

bool is_for_embedding(const models::Mapping& mapping) {
  return mapping.metadata().contains(key_of(mapping, "pooling_type"));
}

}  // namespace norma::convert
