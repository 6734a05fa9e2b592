#include <algorithm>
#include <cfloat>
#include <climits>

#include "api/foreign/foreign.h"
#include "api/json/reading.h"
#include "api/json/writing.h"
#include "base/option_names.h"
#include "base/printable.h"
#include "base/suggestion.h"
#include "norma/norm.h"

namespace norma::foreign {
namespace {

/// Returns what `read` makes of the options, unless they have one that it did not look for.
auto from_options(std::string_view text, auto read) {
  const Json parsed = parse(text, "options");
  if (!parsed.object()) Field(parsed, "options").refuse("it should be an object");
  std::vector<std::string> known;
  auto result = read(Field(parsed, known));
  for (const auto& [key, value] : *parsed.object()) {
    if (value.is_null() || std::ranges::count(known, key) > 0) continue;
    throw FieldError(
        fmt::format("'{}' is not an option of this call{}", printable(key), suggestion(key, known)), key);
  }
  return result;
}

template <class Enum, size_t size>
std::optional<Enum> named(const Field& field, const Named<Enum> (&table)[size]) {
  return field ? std::optional(field.named(table)) : std::nullopt;
}

std::optional<int> optional_count(const Field& field, int most) {
  return field ? std::optional<int>(field.integer(0, most)) : std::nullopt;
}

ControlTokens read_control_tokens(const Field& options) {
  return options["show_special"].boolean(false) ? ControlTokens::show : ControlTokens::hide;
}

Adapter read_adapter(const Field& field) {
  if (field.is_string()) return {field.string()};
  Adapter adapter{field["path"].string()};
  field["scale"].read(adapter.scale, -1e6, 1e6);
  return adapter;
}

KeyOverrides::mapped_type read_key_value(const Field& field) {
  const Json& value = field.json();
  if (value.boolean()) return *value.boolean();
  if (value.integer()) return *value.integer();
  if (value.real()) return static_cast<float>(field.number(-FLT_MAX, FLT_MAX));
  if (!value.string()) field.refuse("it should be a number, a string, true or false");
  return *value.string();
}

PlacementOptions read_placement(const Field& options) {
  PlacementOptions placement;
  for (const Field& rule : options["override_tensor"].elements())
    placement.override_tensor.push_back(rule.string());
  options["n_cpu_moe"].read(placement.n_cpu_moe, -1);
  options["n_cpu_ffn"].read(placement.n_cpu_ffn, -1);
  for (const Field& share : options["tensor_split"].elements())
    share.read(placement.tensor_split.emplace_back(), 0);
  if (const Field mode = options["split_mode"]) placement.splits_layers = mode.one_of({"layer", "none"}) == 0;
  options["main_gpu"].read(placement.main_gpu, 0);
  placement.fit = options["fit"].boolean(placement.fit);
  for (const Field& margin : options["fit_target"].elements())
    margin.read(placement.fit_target.emplace_back(), 0);
  options["fit_ctx"].read(placement.fit_ctx, 1);
  return placement;
}

Overrides read_overrides(const Field& options) {
  Overrides overrides{.rope_scaling = named(options["rope_scaling"], rope_scaling_names)};
  for (const auto& [key, value] : options["override_kv"].members())
    overrides.keys[std::string(key)] = read_key_value(value);
  options["rope_scale"].read(overrides.rope_scale, 0);
  options["rope_freq_base"].read(overrides.rope_freq_base, 0);
  options["yarn_orig_ctx"].read(overrides.yarn_orig_ctx, 0);
  return overrides;
}

chat::Request read_chat(std::vector<chat::Message> messages, const Field& options,
                        GenerateOptions& generation) {
  chat::Request chat{std::move(messages)};
  read_tools(options["tools"], chat);
  read_tool_choice(options["tool_choice"], chat);
  if (const Field thinking = options["thinking"]) chat.thinking = thinking.boolean(true);
  read_chat_switches(options, chat, generation);
  return chat;
}

Prompt read_prompt(const Model& model, const Field& prompt, const Field& options, GenerateOptions& generation,
                   std::span<const Image> images) {
  if (prompt.is_string()) {
    const Field suffix = options["suffix"];
    if (!suffix) return prompt.string();
    return model.tokenizer().encode_infill({prompt.string(), suffix.string()});
  }
  const Array* parts = prompt.json().array();
  if (!parts || parts->empty() || !parts->front().object()) return read_tokens(model, prompt);
  return read_chat(read_messages(prompt, images), options, generation);
}

}  // namespace

Json parse(std::string_view text, std::string_view name) {
  return blaming(name, [&] { return Json::parse(text); });
}

ModelOptions model_options(std::string_view text) {
  return from_options(text, [](const Field& given) {
    ModelOptions options;
    given["threads"].read(options.threads, -1);
    given["context"].read(options.context, 0);
    given["batch_size"].read(options.batch_size, 1);
    given["sequences"].read(options.sequences, 1);
    given["max_waiting"].read(options.max_waiting, 0);
    given["cache_tokens"].read(options.cache_tokens, 0);
    options.key_type = named(given["key_type"], cache_type_names).value_or(options.key_type);
    options.value_type = named(given["value_type"], cache_type_names).value_or(options.value_type);
    given["cached_prefixes"].read(options.cached_prefixes, 0);
    if (const Field bytes = given["cache_bytes"]) options.cache_bytes = bytes.integer(0, INT64_MAX);
    const Field speculate = given["speculate"];
    options.speculate =
        speculate.is_string() ? speculate.one_of({"auto", "off"}) == 0 : speculate.boolean(options.speculate);
    options.draft_model = given["draft_model"].string("");
    options.requires_draft_model = given["requires_draft_model"].boolean(true);
    if (const Field tower = given["mmproj"]; tower.json().boolean()) {
      options.reads_images = tower.boolean(true);
    } else {
      options.mmproj = tower.string("");
    }
    given["image_min_tokens"].read(options.image_min_tokens, 0);
    given["image_max_tokens"].read(options.image_max_tokens, 0);
    options.overrides = read_overrides(given);
    for (const Field& adapter : given["adapters"].elements())
      options.adapters.push_back(read_adapter(adapter));
    options.chat_template = given["chat_template"].string("");
    options.task = named(given["task"], task_names);
    options.pooling = named(given["pooling"], pooling_names);
    options.backend = named(given["device"], backend_names).value_or(options.backend);
    options.repack = given["repack"].boolean(options.repack);
    options.mmap = given["mmap"].boolean(options.mmap);
    options.mlock = given["mlock"].boolean(options.mlock);
    given["gpu_layers"].read(options.gpu_layers, -1);
    options.placement = read_placement(given);
    return options;
  });
}

EncodeOptions encode_options(std::string_view text) {
  return from_options(text, [](const Field& given) {
    return EncodeOptions{given["add_special"].boolean(true), given["parse_special"].boolean(true)};
  });
}

ControlTokens decode_options(std::string_view text) { return from_options(text, read_control_tokens); }

std::string metadata_of(const Model& model, std::string_view options) {
  const bool with_arrays =
      from_options(options, [](const Field& given) { return given["arrays"].boolean(false); });
  return Json(members_of_metadata(model.metadata(), with_arrays)).text();
}

EmbeddingRequest embedding_request(std::vector<std::string> texts, std::string_view options) {
  return from_options(options, [&](const Field& given) {
    return EmbeddingRequest{.inputs = {std::move_iterator(texts.begin()), std::move_iterator(texts.end())},
                            .truncate = given["truncate"].boolean(false),
                            .dimensions = optional_count(given["dimensions"], INT_MAX),
                            .normalize = given["normalize"].boolean(true)};
  });
}

RerankRequest rerank_request(std::string query, std::vector<std::string> documents,
                             std::string_view options) {
  return from_options(options, [&](const Field& given) {
    return RerankRequest{std::move(query), std::move(documents), given["truncate"].boolean(false)};
  });
}

Generation generation(const Model& model, std::span<const Json> prompts, std::string_view text,
                      std::span<const Image> images) {
  return from_options(text, [&](const Field& given) {
    Generation result;
    GenerateOptions& options = result.options;
    read_generation(model, given, options);
    given["n"].read(options.completions, 1, GenerateOptions::max_completions);
    options.logprobs = optional_count(given["logprobs"], GenerateOptions::max_top_logprobs);
    options.prompt_logprobs = optional_count(given["prompt_logprobs"], GenerateOptions::max_top_logprobs);
    options.control_tokens = read_control_tokens(given);
    read_constraint(given, true, options);
    options.scope = given["scope"].string("");
    for (const Json& prompt : prompts) {
      const std::string name =
          prompts.size() == 1 ? "prompt" : fmt::format("prompts[{}]", result.prompts.size());
      result.prompts.push_back(read_prompt(model, Field(prompt, name), given, options, images));
    }
    if (prompts.empty()) {  // They may have been texts or conversations.
      given["suffix"].string("");
      read_chat({{"user", ""}}, given, options);
    }
    return result;
  });
}

std::vector<Result> complete(const Model& model, const Generation& generation, const Callbacks& callbacks) {
  if (generation.prompts.size() != 1)
    return model.complete_all(generation.prompts, generation.options, callbacks);
  return {model.complete(generation.prompts[0], generation.options, callbacks)};
}

void NormCall::operator()(std::span<const float> x, std::span<float> out) const {
  std::vector<float> gains(weight.begin(), weight.end());
  const std::vector<float> shifts(bias.begin(), bias.end());
  if (gains.empty()) gains.assign(shifts.size(), 1);
  Norm norm = centres ? Norm(LayerNorm{epsilon}) : RmsNorm{epsilon};
  if (!shifts.empty()) {
    norm = centres ? Norm(BiasedLayerNorm{epsilon, gains, shifts}) : BiasedRmsNorm{epsilon, gains, shifts};
  } else if (!gains.empty()) {
    norm = centres ? Norm(WeightedLayerNorm{epsilon, gains}) : WeightedRmsNorm{epsilon, gains};
  }
  Normalizer(std::move(norm), row_size).apply(x, out);
}

}  // namespace norma::foreign
