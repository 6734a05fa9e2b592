// Gemma 4. To Gemma 3's block it adds heads whose size differs between local and global layers, layers that
// borrow an earlier layer's cache, experts beside the dense FFN, and a second embedding for each layer.

#include "models/families/gemma/gemma4.h"

#include <cmath>

#include "base/error.h"
#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/image_rows.h"
#include "blocks/layer_inputs.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"
#include "models/checkpoint/gemma.h"

namespace norma::models {
namespace {

using namespace blocks;

float root_of(int size) { return std::sqrt(static_cast<float>(size)); }

/// E2B and E4B do not. They alone have inputs for each layer, and llama.cpp knows them by their widths.
bool gemma4_sees_images_whole(Builder b) {
  const int width = b.size("embedding_length");
  return b.follows_llama_cpp() ? width != 1536 && width != 2560
                               : b.count("embedding_length_per_layer_input") == 0;
}

class Gemma4Attention {
 public:
  Gemma4Attention(Builder b, const NormStyle& norm)
      : norm_(norm),
        windows_{.size = b.size("attention.sliding_window")},
        own_caches_(b.size("block_count") - b.count("attention.shared_kv_layers")) {
    if (!b.metadata().is_array(b.full_key("attention.sliding_window_pattern"))) {
      fail("key '{}' must hold a flag for each layer", b.full_key("attention.sliding_window_pattern"));
    }
    if (own_caches_ < 2) {
      fail("key '{}' leaves fewer than 2 layers with a cache", b.full_key("attention.shared_kv_layers"));
    }
  }

  /// Call it for each layer in order.
  Value operator()(Builder layer, Value x) {
    Scores scores{.scale = 1, .mask = windows_.mask(layer)};
    if (auto* global = std::get_if<plan::Causal>(&scores.mask))  // Only local layers see an image whole.
      global->is_strict = layer.image_width() > 0 && gemma4_sees_images_whole(layer);
    const RopeStyle rope = gemma4_rope(layer);
    if (layer.index() < own_caches_) {
      Qkv qkv = project(layer, x).normed(norm_).rotated(rope);
      qkv.v = norm_.weightless().per_head(layer, "attn_v_norm", qkv.v, qkv.heads.value_size);
      caches_.push_back(cache_kv(qkv));
      return attend_to_cache(layer, qkv.q, caches_.back(), scores);
    }
    const Value q = gemma4_queries(layer, x, rope);
    return attend_to_cache(layer, q, borrow(layer), scores);
  }

 private:
  /// Without "attn_v", the values are the keys as projected.
  static Qkv project(Builder layer, Value x) {
    const Heads sizes = gemma4_heads(layer);
    if (layer.has("attn_qkv.weight") || layer.has("attn_v.weight")) return project_qkv(layer, x, sizes);
    const Value q = linear(layer, "attn_q", x, sizes.count * sizes.key_size);
    const Value k = linear(layer, "attn_k", x, sizes.kv_count * sizes.key_size);
    return {layer, sizes, q, k, k};
  }

  Value borrow(Builder layer) const {
    const bool local = windows_.is_local(layer);
    const int lender = own_caches_ - (local ? 2 : 1);
    if (windows_.is_local(layer.layer(lender)) != local) {
      fail("layer {} borrows the cache of layer {}, but only one of them has a window", layer.index(),
           lender);
    }
    return caches_[lender];
  }

  NormStyle norm_;
  Windows windows_;
  int own_caches_;
  std::vector<Value> caches_;
};

/// The router reads the residual through a norm of its own, whose weight is stored as the matrix's scale.
Value gemma4_choices(Builder layer, Value x, float epsilon) {
  const Norm norm = WeightedRmsNorm{epsilon, layer.floats("ffn_gate_inp.scale", {x.width})};
  const Value input = normalize(norm, x, x.width).named(layer, "ffn_gate_inp_norm");
  const plan::Matrix router = layer.matrix("ffn_gate_inp.weight", x.width, layer.size("expert_count"));
  const Value logits = matmul({router, 1 / root_of(x.width)}, input).named(layer, "ffn_gate_inp");
  return route(renormalised_top_experts(layer), logits).named(layer, "ffn_choices");
}

Value gemma4_ffn(Builder layer, Value x, const NormStyle& norm) {
  const Value dense = gated_ffn(layer, norm(layer, "ffn_norm", x), Activation::Gelu);
  if (!layer.has("ffn_gate_inp.weight")) return dense;
  const Value choices = gemma4_choices(layer, x, norm.epsilon);
  const Value routed = gated_experts(layer, norm(layer, "pre_ffw_norm_2", x), choices, Activation::Gelu,
                                     layer.size("expert_feed_forward_length"));
  const Value normed_dense = norm(layer, "post_ffw_norm_1", dense);
  return normed_dense + norm(layer, "post_ffw_norm_2", routed);
}

Value describe_gemma4(Builder b) {
  const std::vector<Builder> layers = b.layers();
  const NormStyle norm = rms_norm(b);
  Gemma4Attention attention(b, norm);
  const int input_size = b.count("embedding_length_per_layer_input");
  if (gemma4_sees_images_whole(b)) b.see_images_whole();

  Value x = ImageRows(b).among(embed_tokens(b) * root_of(b.size("embedding_length")));
  const auto inputs = input_size > 0 ? std::optional(layer_inputs(b, x, input_size, norm)) : std::nullopt;
  for (const Builder layer : layers) {
    x = gemma4_after_attention(layer, x, attention(layer, norm(layer, "attn_norm", x)), inputs);
  }
  return cap_logits(b, head(b, norm(b, "output_norm", x)), 30);
}

/// Newer files give the global layers' own settings layer by layer, and older ones under other names.
Field gemma4_global_setting(const Mapping& m, std::string_view setting, std::string_view older_name) {
  for (const auto& [layer, settings] : m["per_layer_config"].members()) {
    if (settings[setting]) return settings[setting];
  }
  return m[older_name].otherwise(m[setting]);
}

void map_gemma4_layers(Mapping& m) {
  const int global_size = gemma4_global_setting(m, "head_dim", "global_head_dim").positive();
  m.map_rope(global_size);
  m.set_real("rope.freq_base_swa", m.local_rope_base());
  m.set_count("rope.dimension_count_swa", m.head_size());
  m.set_count("attention.key_length", global_size);
  m.set_count("attention.value_length", global_size);
  m.set_count("attention.key_length_swa", m.head_size());
  m.set_count("attention.value_length_swa", m.head_size());

  const int borrowers = m["num_kv_shared_layers"].get(0);
  const Field local_heads = m["num_key_value_heads"];
  const Field global_heads =
      m["attention_k_eq_v"].get(false)
          ? gemma4_global_setting(m, "num_key_value_heads", "num_global_key_value_heads")
          : local_heads;
  std::vector<int> kv_heads;
  std::vector<int> ffn_widths;
  for (const bool is_local : m.local_layers(6)) {
    const bool is_doubled =
        m["use_double_wide_mlp"].get(false) && m.layers() - std::ssize(kv_heads) <= borrowers;
    kv_heads.push_back((is_local ? local_heads : global_heads).positive());
    ffn_widths.push_back(m["intermediate_size"].positive() * (is_doubled ? 2 : 1));
  }
  m.set_count("attention.shared_kv_layers", borrowers);
  m.set("attention.head_count_kv", kv_heads);
  m.set("feed_forward_length", ffn_widths);
}

}  // namespace

void map_gemma4(Mapping& m) {
  m.alias("hidden_act", "hidden_activation");
  m.alias("num_experts_per_tok", "top_k_experts");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_windows(6);
  map_gemma4_layers(m);
  m.expect_activation("gelu_pytorch_tanh");
  if (m["use_bidirectional_attention"]) m.expect<std::string_view>("use_bidirectional_attention", "vision");
  if (m["enable_moe_block"].get(false)) m.map_experts();
  m.set_count("embedding_length_per_layer_input", m["hidden_size_per_layer_input"].get(0));
  m.set_real("final_logit_softcapping", m["final_logit_softcapping"].get(0.0));
  m.visible_tokens = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                      "<|tool_response>", "<tool_response|>", "<|\"|>"};

  m.map_post_norms();
  m.tensor("layer_scalar", "layer_output_scale.weight");
  m.tensor("embed_tokens_per_layer", "per_layer_token_embd");
  map_layer_inputs(m);
  m.tensor("post_feedforward_layernorm_1", "post_ffw_norm_1");
  m.tensor("pre_feedforward_layernorm_2", "pre_ffw_norm_2");
  m.tensor("post_feedforward_layernorm_2", "post_ffw_norm_2");
  m.tensor("router.proj", "ffn_gate_inp");
  m.tensor("router.scale", "ffn_gate_inp.scale");
  m.tensor("router.per_expert_scale", "ffn_down_exps.scale");
  m.tensor("experts.gate_up_proj", "ffn_gate_exps.weight", share_of_rows(0, 2));
  m.tensor("experts.gate_up_proj", "ffn_up_exps.weight", share_of_rows(1, 2));
  m.tensor("experts.down_proj", "ffn_down_exps.weight");
  for (const char* part : {"vision_tower", "embed_vision", "vision_embedder", "audio_tower", "embed_audio"})
    m.drop(part);
}

bool gemma4_is_local(Builder layer) {
  return Windows{.size = layer.size("attention.sliding_window")}.is_local(layer);
}

Heads gemma4_heads(Builder layer) {
  Heads heads = heads_of(layer);
  if (gemma4_is_local(layer)) {
    heads.key_size = layer.size("attention.key_length_swa");
    heads.value_size = layer.size("attention.value_length_swa");
  }
  return heads.checked();
}

RopeStyle gemma4_rope(Builder layer) {
  const Builder b = layer.root();
  RopeStyle rope = rope_style(b, RopeLayout::Halves);
  if (gemma4_is_local(layer)) return local_rope(b, rope, 10000).unscaled();
  rope.divisors = b.floats("rope_freqs.weight", {rope.rotated / 2});
  return rope;
}

Value gemma4_queries(Builder layer, Value x, const RopeStyle& rope) {
  layer.ignore("attn_k");  // Files may keep these.
  layer.ignore("attn_v");
  const Heads heads = gemma4_heads(layer);
  const Value q = layer.has("attn_qkv.weight") ? project_qkv(layer, x, heads).q
                                               : linear(layer, "attn_q", x, heads.count * heads.key_size);
  return rope(rms_norm(layer).per_head(layer, "attn_q_norm", q, heads.key_size), heads.key_size)
      .named(layer, "attn_q_rope");
}

Value gemma4_after_attention(Builder layer, Value x, Value heads, std::optional<Value> layer_inputs) {
  const NormStyle norm = rms_norm(layer);
  x = x + norm(layer, "post_attention_norm", attention_output(layer, heads));
  x = x + norm(layer, "post_ffw_norm", gemma4_ffn(layer, x, norm));
  if (layer_inputs) x = x + gated_layer_input(layer, *layer_inputs, x, norm);
  return layer.has("layer_output_scale.weight") ? x * layer.floats("layer_output_scale.weight", {1})[0] : x;
}

extern const Architecture gemma4{"gemma4",
                                 describe_gemma4,
                                 {map_gemma4,
                                  {"Gemma4ForCausalLM", "Gemma4ForConditionalGeneration",
                                   "Gemma4UnifiedForCausalLM", "Gemma4UnifiedForConditionalGeneration"}}};

}  // namespace norma::models
