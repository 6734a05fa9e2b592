// Reading the configuration, and the keys that most architectures share.

#include <algorithm>

#include "base/error.h"
#include "json/document.h"
#include "models/checkpoint.h"

namespace norma::models {

Mapping::Mapping(std::string_view architecture, Field config)
    : architecture_(architecture), config_(std::move(config)) {}

Field Mapping::operator[](std::string_view setting) const {
  std::string_view spelled = setting;
  for (const auto& [usual, spelling] : aliases_) {
    if (usual == setting) spelled = spelling;
  }
  // A model that also takes images keeps its language model's settings apart.
  const auto follow = [](Field field, std::string_view path) {
    for (size_t dot = 0; dot != path.npos; path.remove_prefix(dot + 1)) {
      dot = path.find('.');
      field = field[path.substr(0, dot)];
    }
    return field;
  };
  const Field stated = follow(follow(config_, settings_part_).otherwise(config_), spelled);
  return stated.exists() || !defaults_[setting].exists() ? stated : defaults_[setting];
}

void Mapping::assume(std::string_view defaults) {
  defaults_ = parse_document(defaults, fmt::format("the defaults of {}", architecture_));
}

void Mapping::alias(std::string_view setting, std::string_view spelling) {
  aliases_.emplace_back(setting, spelling);
}

void Mapping::expect_activation(std::string_view name) const {
  const Field stated = (*this)["hidden_act"];
  std::string_view function = stated.get(name);
  if (function == "swish") function = "silu";
  if (function == "gelu_new" || function == "gelu_fast") function = "gelu_pytorch_tanh";
  if (function != name) stated.refuse(fmt::format("{} computes {}", architecture_, name));
}

int Mapping::layers() const {
  const Field count = (*this)["num_hidden_layers"];
  if (count.positive() > 4096) count.refuse("the most is 4096");
  return count.positive();
}

std::vector<bool> Mapping::local_layers(int period) const {
  const Field listed = (*this)["layer_types"];
  const std::vector<Field> types = listed.elements();
  if (listed && std::ssize(types) != layers()) listed.refuse("it should have an entry for each layer");
  std::vector<bool> local(layers());
  for (int i = 0; i < std::ssize(local); ++i) {
    local[i] = listed ? types[i].get<std::string_view>() != "full_attention" : (i + 1) % period != 0;
  }
  return local;
}

int Mapping::dense_layers() const {
  const Field listed = (*this)["mlp_layer_types"];
  if (!listed) return std::max(0, (*this)["first_k_dense_replace"].get(0));
  const std::vector<Field> types = listed.elements();
  const auto is_dense = [](const Field& type) { return type.get<std::string_view>() == "dense"; };
  return static_cast<int>(std::ranges::find_if_not(types, is_dense) - types.begin());
}

int Mapping::head_size() const {
  const int size = (*this)["head_dim"] ? (*this)["head_dim"].positive() : width() / heads();
  if (size < 1 || size > largest_head) fail("the configuration gives each head {} values", size);
  return size;
}

void Mapping::set(std::string_view key, gguf::Value value) {
  metadata_.set(fmt::format("{}.{}", architecture_, key), std::move(value));
}

void Mapping::map_sizes() {
  const Mapping& config = *this;
  set_count("block_count", layers());
  set_count("context_length", config["max_position_embeddings"]);
  set_count("embedding_length", width());
  if (config["intermediate_size"]) set_count("feed_forward_length", config["intermediate_size"]);
  set_count("attention.head_count", heads());
  set_count("attention.head_count_kv",
            config["num_key_value_heads"].otherwise(config["num_attention_heads"]));
  set_count("attention.key_length", head_size());
  set_count("attention.value_length", head_size());
}

void Mapping::map_experts() {
  const Mapping& config = *this;
  set_count(
      "expert_count",
      config["num_local_experts"].otherwise(config["n_routed_experts"]).otherwise(config["num_experts"]));
  set_count("expert_used_count", config["num_experts_per_tok"]);
  if (const Field size = config["moe_intermediate_size"]) set_count("expert_feed_forward_length", size);
}

void Mapping::map_windows(int period) {
  set_count("attention.sliding_window", (*this)["sliding_window"]);
  set("attention.sliding_window_pattern", local_layers(period));
}

void Mapping::map_optional_window() {
  const Mapping& config = *this;
  if (config["sliding_window"] && config["layer_types"]) return map_windows(1);
  set_count("attention.sliding_window", config["sliding_window"] ? config["sliding_window"].positive() : 0);
}

void Mapping::map_switched_window(int first_layer) {
  const Mapping& config = *this;
  if (!config["use_sliding_window"].get(false) || !config["sliding_window"]) return;
  map_windows(1);
  if (config["layer_types"]) return;
  std::vector<bool> local(layers());
  for (int i = 0; i < std::ssize(local); ++i) local[i] = i >= first_layer;
  set("attention.sliding_window_pattern", local);
}

}  // namespace norma::models
