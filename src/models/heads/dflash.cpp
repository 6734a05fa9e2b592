// DFlash (Chen et al., 2026). A few Qwen3 layers fill in a block of masked tokens at once. In every layer,
// the keys and values of the text before the block are projected from one fusion of several of the model's
// layers.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/window.h"
#include "models/heads/design.h"

namespace norma::models {
namespace {

using namespace blocks;

/// They share its architecture's name.
void refuse_dflash_variants(Builder b) {
  const char* variant = b.has("markov_w1.weight")                       ? "DSpark"
                        : b.has("selector_hidden.weight")               ? "DFlash 2"
                        : b.metadata().contains("lilicorr.hidden_size") ? "LiLiCorr"
                                                                        : nullptr;
  if (variant != nullptr) fail("the draft head is {}, a variant of DFlash that is not supported", variant);
  for (const char* key : {"hyper_connection.count", "attention.kv_lora_rank", "attention.rope_pattern"}) {
    if (b.has_key(key)) fail("a DFlash head with key '{}' is not supported", b.full_key(key));
  }
  if (const auto function = b.get<std::string_view>("hidden_activation", "silu"); function != "silu")
    fail("a DFlash head with activation '{}' is not supported", function);
}

Value dflash_attention(Builder layer, Value x, const NormStyle& norm) {
  RopeStyle rope = rope_style(layer.root(), RopeLayout::Halves);
  rope.divisors = rope_freqs(layer, rope);
  const Qkv qkv = project_qkv(layer, x).normed(norm).rotated(rope);
  const float stated_scale = layer.get("attention.scale", 0.0f);
  plan::Attention op{
      .heads = qkv.heads.count,
      .scale = stated_scale != 0 ? stated_scale : 1 / std::sqrt(static_cast<float>(qkv.heads.key_size)),
      .mask = Windows{.size = layer.count("attention.sliding_window")}.mask(layer),
      .sinks = layer.floats_if_present("attn_sinks.weight", {qkv.heads.count})};
  const Value heads = plan::attend(std::move(op), qkv.q, cache_kv(qkv)).named(layer, "attn");
  return scaled_if_set(attention_output(layer, heads), layer.get("attention.value_scale", 0.0f));
}

/// The head was trained on what the model's embedding module gives, and Gemma's scales its rows.
float dflash_embedding_scale(Builder b, const Target& model) {
  const bool is_scaled = model.architecture().starts_with("gemma") && !b.follows_llama_cpp();
  return b.get("embedding_scale", is_scaled ? std::sqrt(static_cast<float>(model.width())) : 0.0f);
}

Value describe_dflash(Builder b, Target& model, DraftHead& head) {
  refuse_dflash_variants(b);
  model.expect_width(b, "embedding_length");
  head.most_guesses = b.size("block_size", 16) - 1;
  if (head.most_guesses == 0) fail("the draft head's block has one token, so it guesses none");
  head.is_block_causal = b.get("attention.causal", false);
  head.mask = b.metadata().get<int>("tokenizer.ggml.mask_token_id");
  if (head.mask < 0 || head.mask >= b.vocabulary_size())
    fail("the draft head's mask is token {}, but this model has {} tokens", head.mask, b.vocabulary_size());
  const HeadInputs in = model.feed(b, model.layer_inputs(b.get<std::vector<int>>("target_layers")), 0);
  const NormStyle norm = rms_norm(b);

  const Value context = norm(b, "enc.output_norm", linear(b, "fc", in.features, model.width()));
  Value x = scaled_if_set(model.embedding(b), dflash_embedding_scale(b, model));
  for (const Builder layer : b.layers()) {
    // The block's context is zeros. Of the model's rows, only the keys and values matter.
    const Value source = scale_parts(norm(layer, "attn_norm", x), in.is_guess) + context;
    x = x + dflash_attention(layer, source, norm);
    x = x + swiglu_ffn(layer, norm(layer, "ffn_norm", x));
  }
  const Value logits = model.logits(b, norm(b, "output_norm", x), head.tokens);
  if (b.follows_llama_cpp()) return logits;
  return cap_logits(b, scaled_if_set(logits, b.get("logit_scale", 0.0f)), 0);
}

void map_dflash(Mapping& m) {
  const auto setting = [&](std::string_view name) { return m["dflash_config"][name].otherwise(m[name]); };
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.expect("rope_is_neox_style", true);
  m.set_count("block_size", setting("block_size").get(16));
  m.set_mask_token(setting("mask_token_id").get<int>());
  if (m["is_causal"].otherwise(setting("causal")).get(false)) m.set("attention.causal", true);

  std::vector<int> layers;  // The checkpoint counts the layers whose results it reads.
  for (const Field& id : setting("target_layer_ids").elements())
    layers.push_back(std::clamp(id.get<int>(), -2, 1 << 16) + 1);
  if (layers.empty())
    setting("target_layer_ids").refuse("it should list the model's layers that the head reads");
  m.set("target_layers", layers);

  if (setting("use_swa").get(false)) {
    m.set_count("attention.sliding_window", setting("swa_window_size").otherwise(m["sliding_window"]));
    m.set("attention.sliding_window_pattern", std::vector<bool>(m.layers(), true));
  } else if (m["sliding_window"] && m["layer_types"]) {
    m.map_windows(1);
  }
  for (const auto& [name, key] : {std::pair{"attention_value_scale", "attention.value_scale"},
                                  {"input_embedding_scale", "embedding_scale"},
                                  {"output_multiplier", "logit_scale"},
                                  {"final_logit_softcapping", "final_logit_softcapping"}}) {
    if (setting(name)) m.set_real(key, setting(name));
  }

  m.model_prefix("encoder");
  m.tensor("fc", "fc");
  m.tensor("hidden_norm", "enc.output_norm");
  m.tensor("output_norm_enc", "enc.output_norm");
  m.tensor("self_attn.attention_sink_bias", "attn_sinks.weight");
  if (!m["has_embed_tokens"].get(true)) m.drop("embed_tokens");
  m.map_draft_tokens();
}

}  // namespace

extern const HeadDesign dflash_design{"dflash",
                                      "DFlash",
                                      DraftHead::Kind::Block,
                                      describe_dflash,
                                      {map_dflash, {"DFlashDraftModel", "MuseGlimmerAssistantModel"}}};

}  // namespace norma::models
