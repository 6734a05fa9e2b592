// Reading the configuration, and the keys that most architectures share.

#include "base/error.h"
#include "models/checkpoint.h"

namespace norma::models {

Mapping::Mapping(std::string_view architecture, JsonNode config)
    : architecture_(architecture), config_(std::move(config)) {}

JsonNode Mapping::operator[](std::string_view setting) const {
  std::string_view spelled = setting;
  for (const auto& [usual, spelling] : aliases_) {
    if (usual == setting) spelled = spelling;
  }
  // A model that also takes images keeps its language model's settings apart.
  JsonNode stated = config_["text_config"].otherwise(config_)[spelled];
  return stated.exists() || !defaults_[setting].exists() ? stated : defaults_[setting];
}

void Mapping::assume(std::string_view defaults) {
  defaults_ = JsonNode::parse(defaults, fmt::format("the defaults of {}", architecture_));
}

void Mapping::alias(std::string_view setting, std::string_view spelling) {
  aliases_.emplace_back(setting, spelling);
}

void Mapping::expect(std::string_view setting, bool value) const {
  if ((*this)[setting].get(value) != value) (*this)[setting].refuse();
}

void Mapping::expect_activation(std::string_view name) const {
  const JsonNode stated = (*this)["hidden_act"];
  std::string_view function = stated.get(name);
  if (function == "swish") function = "silu";
  if (function == "gelu_new" || function == "gelu_fast") function = "gelu_pytorch_tanh";
  if (function != name) stated.refuse(fmt::format("{} computes {}", architecture_, name));
}

int Mapping::head_size() const {
  const int size = (*this)["head_dim"] ? (*this)["head_dim"].positive() : width() / heads();
  if (size < 1 || size > 1 << 16) fail("the configuration gives each head {} values", size);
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

void Mapping::map_experts(std::string_view count_setting) {
  set_count("expert_count", (*this)[count_setting]);
  set_count("expert_used_count", (*this)["num_experts_per_tok"]);
  if (const JsonNode size = (*this)["moe_intermediate_size"]) set_count("expert_feed_forward_length", size);
}

void Mapping::stop_at_window(const JsonNode& window) {
  if (window && window.positive() < (*this)["max_position_embeddings"].positive()) {
    set_count("context_length", window);
  }
}

}  // namespace norma::models
