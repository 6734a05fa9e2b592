// Ling 3: Kimi Delta Attention with a bounded decay, between layers of gated latent attention.

#include <algorithm>
#include <cmath>

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/kda.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"
#include "models/checkpoint/recurrent.h"

namespace norma::models {
namespace {

using namespace blocks;

KdaGates ling3_gates(Builder layer, Value x) {
  plan::Floats decay = layer.floats("ssm_a", {1, layer.root().size("attention.head_count")});
  for (float& rate : decay) rate = -rate;  // These files hold exp(A_log).
  return {.forget = kda_forget_gate(layer, "ssm_f_a", x),
          .output = linear(layer, "ssm_g_a", x, kda_width(layer)),
          .decay = std::move(decay),
          .lower_bound = kda_lower_bound(layer)};
}

Value ling3_attention(Builder layer, Value x, const LatentAttention& attention) {
  layer.unapplied_by_llama_cpp({"attn_q.scale", "attn_gate.scale", "attn_output.scale"});
  const Value q = layer.count("attention.q_lora_rank") > 0
                      ? attention.queries(layer, "attn_q_b", attention.compress_query(layer, x))
                      : attention.queries(layer, "attn_q", x);
  const Value results = attention.results(layer, x, q);
  return attention_output(
      layer, gate_whole_heads(layer, "attn_gate", results, layer.size("attention.head_count"), x));
}

Value ling3_experts(Builder layer, Value x) {
  plan::Route route = stated_routing(layer, plan::Route::Score::Sigmoid);
  route.selection_bias = layer.floats("exp_probs_b.bias", {layer.size("expert_count")});
  const Value choices = choose_experts(layer, x, std::move(route));
  const auto [gates, ups] = experts_gate_and_up(layer, x, choices, layer.size("expert_feed_forward_length"));
  const Value down =
      experts_down(layer, swiglu_within(layer, "swiglu_clamp_exp", gates, ups), choices, x.width);
  const Value routed = mix_experts(down, choices).named(layer, "ffn_experts");

  const int width = layer.size("expert_shared_feed_forward_length");
  const Value gate = linear(layer, "ffn_gate_shexp", x, width);
  const Value shared =
      swiglu_within(layer, "swiglu_clamp_shexp", gate, linear(layer, "ffn_up_shexp", x, width));
  return routed + linear(layer, "ffn_down_shexp", shared, x.width);
}

Value bailingmoe3_layer(Builder layer, Value x) {
  const Builder b = layer.root();
  const NormStyle norm = rms_norm(b);
  LatentAttention attention = latent_attention(b, YarnMultiplier::Unread);
  // The models that also take images turn halves, by a position on several axes. Text has the same on each.
  const auto sections = b.get<std::vector<int>>("rope.dimension_sections", {});
  if (!sections.empty() && sections[0] > 0) attention.rope.layout = RopeLayout::Halves;

  const Value h = norm(layer, "attn_norm", x);
  x = x + (is_mtp_layer(layer) || has_attention(layer) ? ling3_attention(layer, h, attention)
                                                       : kda(layer, h, norm, ling3_gates(layer, h)));
  const Value g = norm(layer, "ffn_norm", x);
  const bool is_dense = layer.index() < b.count("leading_dense_block_count");
  return x + (is_dense ? gated_ffn(layer, g, Activation::Silu) : ling3_experts(layer, g));
}

Value describe_bailingmoe3(Builder b) {
  b.ignore_key("kda.safe_gate");  // The lower bound says as much.
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = bailingmoe3_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x));
}

void map_ling3_limits(Mapping& m, std::string_view key, std::string_view setting) {
  std::vector<float> limits;
  for (const auto& limit : m[setting].elements()) limits.push_back(static_cast<float>(limit.get(0.0)));
  limits.resize(m.layers());
  m.set(key, limits);
  m.set_for_mtp(key, 0);
}

void map_bailingmoe3(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope(m["qk_rope_head_dim"].positive());
  m.expect_activation("silu");
  m.drop_extra_layers();
  m.set_for_mtp("attention.head_count_kv", 1);
  m.tensor("final_layernorm", "layer_output_norm");
  map_latent_attention(m, "attention");
  if (m["layer_types"]) {
    map_attention_layers(m, 1, "");
  } else {
    const int period = m["layer_group_size"].positive();
    map_attention_layers(
        m, 1, [&](int layer) { return (layer + 1) % period == 0 || layer >= m.layers() / period * period; });
  }

  m.expect("kda_safe_gate", true);
  m.set("kda.safe_gate", true);
  m.set_real("kda.gate_lower_bound", m["kda_lower_bound"]);
  map_kda(m, "attention", m["linear_head_dim"].otherwise(m["head_dim"]).positive(),
          m["short_conv_kernel_size"].positive());
  m.tensor("attention.A_log", "ssm_a", [](const View& rates) { return rates.unfold(0, {-1, 1}); });
  m.adjust("ssm_a", [](float logarithm) { return std::exp(logarithm); });
  m.tensor("attention.f_proj", "ssm_f_a");
  // Both kinds of layer have this name for their gate. Latent attention's has one row for each head.
  for (const bool is_latent : {true, false}) {
    m.tensor("attention.g_proj", is_latent ? "attn_gate" : "ssm_g_a",
             [is_latent, heads = m.heads()](const View& rows) {
               return (rows.size(0) == heads) == is_latent ? Arrangement(rows) : Arrangement({}, {});
             });
  }
  m.tensor("word_embeddings", "token_embd");
  m.tensor("attention.q_proj", "attn_q");
  m.tensor("attention.k_proj", "attn_k");
  m.tensor("attention.v_proj", "attn_v");
  m.tensor("attention.o_proj", "attn_output");
  m.tensor("attention.dense", "attn_output");

  map_kda_experts(m);
  m.set("expert_weights_norm", m["norm_topk_prob"].otherwise(m["moe_renormalize"]).get(true));
  m.set_count("expert_shared_feed_forward_length",
              m["moe_shared_expert_intermediate_size"].otherwise(m["moe_intermediate_size"]));
  map_ling3_limits(m, "swiglu_clamp_exp", "expert_swiglu_limit_list");
  map_ling3_limits(m, "swiglu_clamp_shexp", "share_expert_swiglu_limit_list");
  m.tensor("mlp.gate.expert_bias", "exp_probs_b.bias");
}

}  // namespace

extern const Architecture bailingmoe3{
    "bailingmoe3",
    describe_bailingmoe3,
    {map_bailingmoe3, {"BailingMoeV3ForCausalLM", "BailingHybridForCausalLM"}},
    {bailingmoe3_layer}};

}  // namespace norma::models
