// No list of keys has to follow the architectures: an override must be of a key that the plan or the
// tokenizer asks for.

#include "engine/loading/overrides.h"

#include <algorithm>
#include <cmath>

#include "base/match.h"
#include "base/option_names.h"
#include "base/printable.h"
#include "base/suggestion.h"
#include "blocks/rope.h"
#include "models/architecture.h"
#include "models/ollama/translation.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::engine {
namespace {

struct Change {
  std::string key;
  KeyOverrides::mapped_type value;
  std::string name;  // For messages.
};

std::string prefix_of(const gguf::File& file) {
  return std::string(file.metadata().get<std::string_view>("general.architecture")) + '.';
}

gguf::File with_key(const gguf::File& file, std::string_view key, gguf::Value value) {
  gguf::Metadata metadata = file.metadata();
  metadata.set(key, std::move(value));
  return file.with(std::move(metadata));
}

/// Applies the overrides to the translation of `stored`, and returns each as a change to one key.
std::vector<Change> apply(const Overrides& overrides, const gguf::File& stored, gguf::File& file) {
  std::vector<Change> changes;
  const auto change = [&](const std::string& key, const KeyOverrides::mapped_type& value, std::string name) {
    if (const float* real = std::get_if<float>(&value); real && !std::isfinite(*real))
      fail("{} is {}, but must be finite", name, *real);
    file = with_key(file, key, std::visit([](const auto& plain) { return gguf::Value(plain); }, value));
    changes.push_back({key, value, std::move(name)});
  };
  const auto choose = [&](std::string_view key, auto number, std::string name) {
    if (number < 0) fail("{} is {}, but must be positive", name, number);
    if (number != 0) change(prefix_of(file) + std::string(key), number, std::move(name));
  };
  for (const auto& [key, value] : overrides.keys)
    change(models::ollama::translated_key(stored, key), value,
           fmt::format("the override of '{}'", printable(key)));
  choose(blocks::chosen_rope::base, overrides.rope_freq_base, "the RoPE base (--rope-freq-base)");
  choose(blocks::chosen_rope::factor, overrides.rope_scale,
         "the RoPE scale (--rope-scale, --rope-freq-scale)");
  if (const auto kind = overrides.rope_scaling) {
    change(prefix_of(file) + std::string(blocks::chosen_rope::scaling),
           std::string(name_in(rope_scaling_names, *kind)), "the RoPE scaling (--rope-scaling)");
  }
  choose(blocks::chosen_rope::original_context, int64_t{overrides.yarn_orig_ctx},
         "the original context (--yarn-orig-ctx)");
  return changes;
}

plan::Plan plan_of(const gguf::File& file) { return models::describe(std::make_shared<gguf::File>(file), 0); }

/// All of a plan that keys of RoPE can change.
struct Turns {
  explicit Turns(const gguf::File& file) {
    for (const plan::Node& node : plan_of(file).nodes) {
      if (const auto* rope = std::get_if<plan::Rope>(&node.op))
        rotations.emplace_back(rope->rotation, rope->when_long);
      if (const auto* attention = std::get_if<plan::Attention>(&node.op)) scales.push_back(attention->scale);
    }
  }
  bool operator==(const Turns&) const = default;

  std::vector<std::pair<plan::Rotation, std::optional<plan::LongRotation>>> rotations;
  std::vector<float> scales;
};

/// Whether any of these values for the key turns the model otherwise, or is refused.
bool turns_depend_on(const gguf::File& file, std::string_view key, const std::vector<gguf::Value>& others) {
  const Turns turns(file);
  return std::ranges::any_of(others, [&](const gguf::Value& other) {
    try {
      return Turns(with_key(file, key, other)) != turns;
    } catch (const Error&) {
      return true;
    }
  });
}

bool plan_reads(const gguf::File& file, const std::string& key) {
  return std::ranges::count(plan_of(file).unread_keys, key) == 0;
}

void check_rope(const gguf::File& file, const Change& change) {
  using Values = std::vector<gguf::Value>;
  const Values others = match(
      change.value, [](int64_t) { return Values{1, 1 << 24}; }, [](float) { return Values{2.0F, 1e6F}; },
      [](bool flag) { return Values{!flag}; }, [](const std::string&) { return Values{"none"}; });
  if (turns_depend_on(file, change.key, others)) return;
  if (Turns(file).rotations.empty()) fail("{} would have no effect: the model has no RoPE", change.name);
  const auto* kind = std::get_if<std::string>(&change.value);
  if (kind && *kind == "none") return;        // Nothing is scaled, which is what it asks for.
  if (!plan_reads(file, change.key)) return;  // The check of every key has more to say.
  fail("{} would have no effect: this model ignores it, or it needs a RoPE scale and a scaling that uses it",
       change.name);
}

/// The keys that only embedding, chat or infill reads.
bool is_read_on_demand(const gguf::File& file, const std::string& key) {
  const auto is_among = [&](std::string_view prefix, std::initializer_list<std::string_view> names,
                            std::string_view suffix = "") {
    return std::ranges::any_of(
        names, [&](std::string_view name) { return key == fmt::format("{}{}{}", prefix, name, suffix); });
  };
  return is_among("tokenizer.", {"chat_template", "chat_template.tool_use", "chat_template.rerank"}) ||
         is_among("tokenizer.ggml.", {"add_sep_token"}) ||
         is_among("tokenizer.ggml.",
                  {"unknown", "padding", "fim_pre", "fim_suf", "fim_mid", "prefix", "suffix", "middle"},
                  "_token_id") ||
         is_among(prefix_of(file), {"pooling_type", "max_sequence_length", "default_prompt",
                                    "dense_2_activation", "dense_3_activation"});
}

/// The tokenizer reads these, but may go by something else.
void check_tokenizer_obeys(const text::Tokenizer& tokenizer, const Change& change) {
  if (const bool* adds = std::get_if<bool>(&change.value)) {
    if ((change.key.ends_with(".add_bos_token") && *adds != tokenizer.adds_bos()) ||
        (change.key.ends_with(".add_eos_token") && *adds != tokenizer.adds_eos()))
      fail("{} would have no effect: this tokenizer {} adds that token", change.name,
           *adds ? "never" : "always");
  }
  if (const int64_t* id = std::get_if<int64_t>(&change.value);
      id && change.key.ends_with("_token_id") && (*id < -1 || *id >= tokenizer.size()))
    fail("{} is {}, but the vocabulary has {} tokens", change.name, *id, tokenizer.size());
}

void check_effect(const gguf::File& file, const Change& change, const gguf::Metadata& own) {
  if (change.key == plan::follow_llama_cpp_key) return;
  if (change.key.starts_with(prefix_of(file))) {
    if (change.key.find(".rope.") != std::string::npos) check_rope(file, change);
  } else if (text::Tokenizer::present_in(file.metadata())) {
    const auto asked = std::make_shared<gguf::Metadata::Keys>();
    check_tokenizer_obeys(text::Tokenizer(file.metadata().noting(asked)), change);
    if (asked->contains(change.key)) return;
  }
  if (is_read_on_demand(file, change.key)) return;
  if (change.key.starts_with("general.sampling."))
    fail("{} would have no effect: give the sampling setting itself", change.name);
  if (!file.tensors().empty() && plan_reads(file, change.key)) return;

  std::vector<std::string> known;
  for (const auto& entry : own.entries()) known.push_back(entry.key);
  fail("{} would have no effect: this model reads no such key{}", change.name,
       own.contains(change.key) ? "" : suggestion(change.key, known));
}

}  // namespace

gguf::File overridden(const gguf::File& file, const Overrides& overrides) {
  gguf::File changed = models::ollama::translated(file);
  apply(overrides, file, changed);
  return changed;
}

std::shared_ptr<const gguf::File> open_model(const std::filesystem::path& path, const Overrides& overrides) {
  return open_model(gguf::File(path), overrides);
}

std::shared_ptr<const gguf::File> open_model(const gguf::File& stored, const Overrides& overrides) {
  const auto file = std::make_shared<gguf::File>(models::ollama::translated(stored));
  const gguf::Metadata own = file->metadata();
  for (const Change& change : apply(overrides, stored, *file)) check_effect(*file, change, own);
  return file;
}

}  // namespace norma::engine
