#include "models/unread_keys.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "plan/builder.h"

namespace norma::models {
namespace {

using Words = std::initializer_list<std::string_view>;

bool has_any(std::string_view key, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return key.find(part) != key.npos; });
}

bool starts_with_any(std::string_view key, Words starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return key.starts_with(start); });
}

template <class T>
bool holds_only(const gguf::Value& value, auto is_unset) {
  if (const auto one = value.as<T>()) return is_unset(*one);
  const auto many = value.as<std::vector<T>>();
  return many && std::ranges::all_of(*many, is_unset);
}

/// Files state what a model lacks as a 0, an empty text or a scale of 1.
bool is_unset(std::string_view key, const gguf::Value& value) {
  const bool multiplies = has_any(key, {"scale", "factor", "multiplier", "gain", "divisor", "loops"});
  return holds_only<float>(value, [&](float real) { return real == 0 || (multiplies && real == 1); }) ||
         holds_only<int64_t>(value, [](int64_t number) { return number == 0; }) ||
         holds_only<bool>(value, [](bool flag) { return !flag; }) ||
         holds_only<std::string_view>(value, [](std::string_view text) { return text.empty(); });
}

/// Keys here are without the architecture's prefix.
class UnreadKeys {
 public:
  explicit UnreadKeys(const plan::Plan& plan)
      : plan_(plan),
        metadata_(plan.file->metadata()),
        prefix_(fmt::format("{}.", metadata_.get<std::string_view>("general.architecture"))) {}

  std::string_view without_prefix(std::string_view key) const {
    return key.starts_with(prefix_) ? key.substr(prefix_.size()) : key;
  }

  bool may_matter(std::string_view key, const gguf::Value& value) const {
    return sounds_like_arithmetic(key) && !is_for_others(key) && !is_unset(key, value) && !is_idle(key) &&
           !repeats_another(key, value);
  }

  /// No converter writes these for a model that lacks them.
  static bool surely_matters(std::string_view key) {
    return starts_with_any(key, {"attention.clamp_kqv", "attention.max_alibi_bias", "attention.output_scale",
                                 "attention.scale", "attention.temperature_scale", "attention.value_scale",
                                 "embedding_scale", "logit_scale", "residual_scale", "rope.scaling.alpha",
                                 "swiglu_clamp"}) ||
           (key.starts_with("rope.") && (key.ends_with(".freq_base") || key.ends_with("theta")));
  }

 private:
  static bool sounds_like_arithmetic(std::string_view key) {
    return has_any(
        key,
        {"_act",        "activation", "alibi",      "alpha",   "beta",      "bias",     "cap",     "causal",
         "chunk_size",  "clamp",      "clip",       "cycles",  "divisor",   "eps",      "factor",  "freq",
         "gain",        "gate",       "gating",     "indexer", "kv_source", "limit",    "local",   "logit",
         "loop",        "mask",       "multiplier", "norm",    "offset",    "parallel", "pattern", "position",
         "residual",    "rope",       "rotary",     "scal",    "shared_kv", "sink",     "softmax", "sparse",
         "temperature", "theta",      "window"});
  }

  /// The tokenizer, the pooled head and image towers read their own.
  static bool is_for_others(std::string_view key) {
    return starts_with_any(
        key, {"general.", "tokenizer.", "split.", "quantize.", "norma.", "dense_", "classifier.", "clip.",
              "vision.", "audio.", "mm.", "rope.chosen.", "n_deepstack"});
  }

  /// Whether it is a detail of something that the model does not have.
  bool is_idle(std::string_view key) const {
    if (key == "rope.scaling.finetuned") return true;  // It tells how the model was trained.
    if (key.starts_with("rope.scaling.yarn_"))
      return metadata_.get<std::string_view>(prefix_ + "rope.scaling.type", "") != "yarn";
    if (key.ends_with("_swa") || key == "attention.sliding_window_pattern") return !has_window();
    if (key.starts_with("rope.")) return !has<plan::Rope>();
    return key.starts_with("expert_") && !has<plan::Route>();
  }

  bool repeats_another(std::string_view key, const gguf::Value& value) const {
    const auto equals = [&](std::string_view other) {
      const gguf::Value* found = metadata_.value(prefix_ + std::string(other));
      return other != key && found != nullptr && *found == value;
    };
    if (constexpr std::string_view local = "_swa"; key.ends_with(local))
      return equals(key.substr(0, key.size() - local.size()));
    return key.ends_with("_epsilon") &&
           (equals("attention.layer_norm_epsilon") || equals("attention.layer_norm_rms_epsilon"));
  }

  template <class Op>
  bool has() const {
    return std::ranges::any_of(plan_.nodes,
                               [](const plan::Node& node) { return std::holds_alternative<Op>(node.op); });
  }

  bool has_window() const {
    return std::ranges::any_of(plan_.nodes, [](const plan::Node& node) {
      if (const auto* full = std::get_if<plan::FullAttention>(&node.op)) return full->radius.has_value();
      const auto* attention = std::get_if<plan::Attention>(&node.op);
      return attention != nullptr && std::holds_alternative<plan::Window>(attention->mask);
    });
  }

  const plan::Plan& plan_;
  const gguf::Metadata& metadata_;
  std::string prefix_;
};

}  // namespace

std::optional<std::string> check_unread_keys(const plan::Plan& plan) {
  constexpr size_t most_named = 16;
  const gguf::Metadata& metadata = plan.file->metadata();
  const auto architecture = metadata.get<std::string_view>("general.architecture");
  const UnreadKeys keys(plan);
  std::vector<std::string> named;
  for (const std::string& key : plan.unread_keys) {
    const gguf::Value& value = *metadata.value(key);
    if (!keys.may_matter(keys.without_prefix(key), value)) continue;
    if (UnreadKeys::surely_matters(keys.without_prefix(key)) &&
        !metadata.get(plan::follow_llama_cpp_key, false)) {
      fail(
          "key '{}' is {}, which architecture '{}' does not apply; --override-kv {}=bool:true ignores it, as "
          "llama.cpp does",
          printable(key), value.to_string(), architecture, plan::follow_llama_cpp_key);
    }
    named.push_back(fmt::format("'{}'", printable(key)));
  }
  if (named.empty()) return std::nullopt;
  if (const size_t count = named.size(); count > most_named) {
    named.resize(most_named);
    named.push_back(fmt::format("and {} more", count - most_named));
  }
  return fmt::format("architecture '{}' does not apply these keys, though they may change the model: {}",
                     architecture, fmt::join(named, ", "));
}

}  // namespace norma::models
