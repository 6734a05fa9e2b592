// GLM-5.3-Flash. Kimi Delta Attention lies between layers of latent attention, which has no positions and
// sees the best blocks of keys. The residual is several streams.

#include <cmath>

#include "base/error.h"
#include "blocks/clamped_experts.h"
#include "blocks/hyper_connections.h"
#include "blocks/kda.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"
#include "models/checkpoint/recurrent.h"

namespace norma::models {
namespace {

using namespace blocks;

KdaGates glm5_gates(Builder layer, Value x) {
  const int rank = layer.size("kda.head_dim");
  return {.forget = kda_forget_gate(layer, "ssm_f_b", linear(layer, "ssm_f_a", x, rank)),
          .output = linear(layer, "ssm_g_b", linear(layer, "ssm_g_a", x, rank), kda_width(layer)),
          .decay = layer.floats("ssm_a", {kda_width(layer) / rank}),
          .lower_bound = kda_lower_bound(layer),
          .llama_cpp_has_epsilon = true};
}

/// A block's key is the mean of its positions', weighted by a gate for each value.
Value glm5_selection(Builder layer, Value x, Value compressed_query) {
  constexpr std::string_view tail = "attention.indexer.kpool_select_tail";
  if (!layer.get(tail, true))
    fail("key '{}' is false, which leaves the first tokens no keys", layer.full_key(tail));
  const int heads = layer.size("attention.indexer.head_count");
  const int size = layer.size("attention.indexer.key_length");
  const int block = layer.size("attention.indexer.kpool");
  const float epsilon = layer.get("attention.layer_norm_epsilon", layer.follows_llama_cpp() ? 0 : 1e-6f);
  const NormStyle norm = NormStyle{NormStyle::Function::Layer, epsilon}.biased();

  const Value q = linear(layer, "indexer.attn_q_b", compressed_query, width_of_heads(heads, size));
  const Value k = norm(layer, "indexer.k_norm", linear(layer, "indexer.attn_k", x, size));
  const Value gates = linear(layer, "indexer_compressor_gate", x, size);
  const Value key =
      pool_blocks({block, layer.floats("indexer_compressor_ape.weight", {size, block})}, k, gates);
  return select_keys(q, linear(layer, "indexer.proj", x, heads), key, indexer_budget(layer, block), block)
      .named(layer, "indexer");
}

Value glm5_attention(Builder layer, Value x, const NormStyle& norm, std::optional<Value>& selection) {
  const int size = layer.size("attention.key_length_mla");
  const Value query =
      norm(layer, "attn_q_a_norm", linear(layer, "attn_q_a", x, layer.size("attention.q_lora_rank")));
  if (has_own_indexer(layer, selection)) selection = glm5_selection(layer, x, query);
  const Value q = linear(layer, "attn_q_b", query, width_of_heads(layer.size("attention.head_count"), size));
  const Value latent = linear(layer, "attn_kv_a_mqa", x, layer.size("attention.kv_lora_rank"));
  const Value cache = cache_latent(layer, norm(layer, "attn_kv_a_norm", latent), std::nullopt);
  return attention_output(
      layer, attend_to_latent(layer, q, cache, {.scale = 1 / std::sqrt(static_cast<float>(size))},
                              layer.size("attention.value_length_mla"), selection));
}

Value glm5_ffn(Builder layer, Value x) {
  if (is_leading_dense(layer)) return clamped_ffn(layer, x);
  const plan::Route route = with_selection_bias(layer, stated_routing(layer, plan::Route::Score::Sigmoid));
  const Value routed = clamped_experts(layer, x, choose_experts(layer, x, route));
  return routed + clamped_shared_experts(layer, x);
}

Value describe_glm5_next(Builder b) {
  const NormStyle norm = rms_norm(b);
  const HyperConnections streams = hyper_connections(b);

  Value x = streams.spread(embed_tokens(b));
  std::optional<Value> selection;
  for (const Builder layer : b.decoder_layers()) {
    layer.unapplied_by_llama_cpp({"attn_output.scale"});
    StreamGates gates = streams.gates(layer, "hc_attn", x);
    const Value h = norm(layer, "attn_norm", gates.read(x));
    x = gates.written(x, has_attention(layer) ? glm5_attention(layer, h, norm, selection)
                                              : kda(layer, h, norm, glm5_gates(layer, h)));
    gates = streams.gates(layer, "hc_ffn", x);
    x = gates.written(x, glm5_ffn(layer, norm(layer, "ffn_norm", gates.read(x))));
  }
  return head(b, norm(b, "output_norm", streams.mean(x)));
}

void map_glm5_kda(Mapping& m) {
  const auto either = [&](std::string_view published, std::string_view saved) {
    return m["linear_attn_config"][published].otherwise(m[saved]);
  };
  if (const Field heads = either("num_heads", "linear_num_heads"); heads.positive() != m.heads())
    heads.refuse();
  map_kda(m, "self_attn", either("head_dim", "linear_head_dim").positive(),
          either("short_conv_kernel_size", "linear_conv_kernel_dim").positive());
  const Field bound = either("gate_lower_bound", "linear_lower_bound");
  if (!bound || !m["linear_attn_config"]["safe_gate"].get(true))
    bound.refuse("the decay should have a bound");
  m.set_real("kda.gate_lower_bound", bound);
  m.tensor("self_attn.A_log", "ssm_a");
  m.adjust("ssm_a", [](float logarithm) { return -std::exp(logarithm); });
  m.tensor("self_attn.f_a_proj", "ssm_f_a");
  m.tensor("self_attn.f_b_proj", "ssm_f_b");
  m.tensor("self_attn.g_a_proj", "ssm_g_a");
  m.tensor("self_attn.g_b_proj", "ssm_g_b");
}

void map_glm5_next(Mapping& m) {
  m.assume(
      R"({"first_k_dense_replace": 3, "norm_topk_prob": true, "swiglu_limit": 10.0, "qk_rope_head_dim": 0,
               "hc_mult": 4, "hc_eps": 1e-6, "hc_sinkhorn_iters": 20, "index_kpool": 16})");
  m.alias("head_dim", "v_head_dim");  // Its own is that of the values with RoPE.
  m.map_sizes();
  m.map_rms_epsilon();
  m.expect_activation("silu");
  m.expect("qk_rope_head_dim", 0);
  m.set_count("rope.dimension_count", 0);
  map_latent_attention(m);
  map_attention_layers(m, 1, "linear_attn_config.full_attn_layers");
  map_glm5_kda(m);
  map_routed_and_shared(m, Gating::Sigmoid);
  m.set_real("swiglu_clamp_exp", m["swiglu_limit"]);
  m.drop("visual");

  map_indexer(m);
  map_indexer_types(m);
  m.expect("index_kpool_always_select_tail", true);
  m.set("attention.indexer.kpool_select_tail", true);
  m.set_count("attention.indexer.kpool", m["index_kpool"]);
  m.set_real("attention.layer_norm_epsilon", 1e-6);
  m.tensor("self_attn.indexer.index_kpool_compress_gate", "indexer_compressor_gate.weight");
  m.tensor("self_attn.indexer.index_kpool_compress_ape", "indexer_compressor_ape.weight");

  m.set_count("hyper_connection.count", m["hc_mult"]);
  m.set_count("hyper_connection.sinkhorn_iterations", m["hc_sinkhorn_iters"]);
  m.set_real("hyper_connection.epsilon", m["hc_eps"]);
  for (const std::string_view name : {"hc_attn_fn.weight", "hc_attn_base.weight", "hc_attn_scale.weight",
                                      "hc_ffn_fn.weight", "hc_ffn_base.weight", "hc_ffn_scale.weight"}) {
    m.tensor(name.substr(0, name.find('.')), name);
  }
}

}  // namespace

extern const Architecture glm5_next{
    "glm5-next", describe_glm5_next, {map_glm5_next, {"Glm5NextForConditionalGeneration"}}};

}  // namespace norma::models
