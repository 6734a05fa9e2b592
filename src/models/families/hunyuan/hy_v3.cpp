// Hy3: Qwen3's attention, and experts that a sigmoid scores, beside a shared one.

#include "blocks/attention.h"
#include "blocks/shared_experts.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

Value hy_v3_ffn(Builder layer, Value x) {
  if (!has_experts(layer)) return swiglu_ffn(layer, x);
  ignore_spare_dense_ffn(layer);
  plan::Route route = stated_routing(layer, plan::Route::Score::Sigmoid);
  route.selection_bias = layer.floats_if_present("exp_probs_b", {layer.size("expert_count")});
  return routed_and_shared(layer, x, route,
                           stated_shared_width(layer, layer.size("expert_feed_forward_length")));
}

Value hy_v3_layer(Builder layer, Value x) {
  const NormStyle norm = rms_norm(layer);
  const RopeStyle rope = rope_style(layer.root(), RopeLayout::Halves);

  const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).normed(norm).rotated(rope);
  x = x + attention_output(layer, attend(qkv));
  return x + hy_v3_ffn(layer, norm(layer, "ffn_norm", x));
}

Value describe_hy_v3(Builder b) {
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = hy_v3_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x));
}

void map_hy_v3(Mapping& m) {
  m.assume(R"({"norm_topk_prob": true})");
  m.alias("norm_topk_prob", "route_norm");
  m.alias("routed_scaling_factor", "router_scaling_factor");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  map_routed_and_shared(m, Gating::Sigmoid);
  map_shared_width(m);
  m.tensor("mlp.expert_bias", "exp_probs_b");
}

}  // namespace

extern const Architecture hy_v3{"hy_v3", describe_hy_v3, {map_hy_v3, {"HYV3ForCausalLM"}}, {hy_v3_layer}};

}  // namespace norma::models
