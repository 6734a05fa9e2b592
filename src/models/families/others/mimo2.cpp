// MiMo-V2. Most layers have a short window, sinks and more KV heads. Values are shorter than keys.

#include "blocks/attention.h"
#include "blocks/shared_experts.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value mimo2_ffn(Builder layer, Value x) {
  if (!has_experts(layer)) return swiglu_ffn(layer, x);
  ignore_spare_dense_ffn(layer);
  plan::Route route = with_selection_bias(layer, renormalised_top_experts(layer));
  route.score = plan::Route::Score::Sigmoid;
  layer.ignore_key("expert_gating_func");
  return routed_ffn(layer, x, route, layer.size("expert_feed_forward_length"));
}

Value mimo2_layer(Builder layer, Value x) {
  const Builder b = layer.root();
  const NormStyle norm = rms_norm(b);
  const Windows windows{.size = b.size("attention.sliding_window")};
  const RopeStyle global = rope_style(b, RopeLayout::Halves);
  const RopeStyle local = local_rope(b, global, 10000).unscaled();

  layer.unapplied_by_llama_cpp({"attn_q.bias", "attn_k.bias", "attn_v.bias"});
  const Qkv qkv =
      project_qkv(layer, norm(layer, "attn_norm", x)).rotated(windows.is_local(layer) ? local : global);
  const plan::Floats sinks = layer.floats_if_present("attn_sinks.weight", {qkv.heads.count});
  const Value attended = attend(qkv, {.mask = windows.mask(layer), .sinks = sinks});
  x = x + scaled_if_set(attention_output(layer, attended), b.get("attention.value_scale", 0.0f));
  return x + mimo2_ffn(layer, norm(layer, "ffn_norm", x));
}

Value describe_mimo2(Builder b) {
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = mimo2_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x), Presence::Required);
}

void map_mimo2(Mapping& m) {
  m.assume(R"({"partial_rotary_factor": 0.334, "attention_value_scale": 0.707})");
  if (m["layernorm_epsilon"]) m.alias("rms_norm_eps", "layernorm_epsilon");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.map_local_rope();
  m.expect_activation("silu");
  m.set_count("attention.value_length", m["v_head_dim"]);
  m.set_real("attention.value_scale", m["attention_value_scale"].get(1.0));
  m.tensor("self_attn.attention_sink_bias", "attn_sinks.weight");

  // "sliding_window_size" does not count the query's own position.
  const Field earlier = m["sliding_window_size"];
  m.set_count("attention.sliding_window", earlier ? earlier.positive() + 1 : m["sliding_window"].positive());
  std::vector<bool> local;
  for (const Field& flag : m["hybrid_layer_pattern"].elements()) local.push_back(flag.get<int>() != 0);
  if (local.empty()) local = m.local_layers(6);
  m.set("attention.sliding_window_pattern", local);
  std::vector<int> kv_heads;
  kv_heads.reserve(local.size());
  for (const bool is_local : local)
    kv_heads.push_back(m["num_key_value_heads"].positive() * (is_local ? 2 : 1));
  m.set("attention.head_count_kv", kv_heads);

  m.map_experts();
  m.expect("n_group", 1);
  m.expect("norm_topk_prob", true);
  m.expect("routed_scaling_factor", 1.0);

  m.drop("mtp");
  m.set_for_mtp("attention.sliding_window_pattern", 1);
  m.set_for_mtp("attention.head_count_kv", 2 * m["num_key_value_heads"].positive());
  m.tensor("pre_mlp_layernorm", "ffn_norm");
  m.tensor("final_layernorm", "layer_output_norm");
}

}  // namespace

extern const Architecture mimo2{"mimo2",
                                describe_mimo2,
                                {map_mimo2, {"MiMoV2FlashForCausalLM"}},
                                {mimo2_layer, MtpLayer::Reads::Unnormed}};

}  // namespace norma::models
