// GLM-4, with a norm on both sides of each branch, and GLM-4.5 to 4.7, with DeepSeek V3's experts.

#include "blocks/attention.h"
#include "blocks/deepseek_ffn.h"
#include "blocks/feed_forward.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_glm4(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope =
      has_rope_axes(b) ? multimodal_rope(b, RopeAxes::InRuns) : rope_style(b, RopeLayout::Adjacent);

  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    x = x + norm(layer, "post_attention_norm", attention_output(layer, attend(qkv)));
    const Value h = norm(layer, "ffn_norm", x);
    x = x + norm(layer, "post_ffw_norm", fused_swiglu(layer, h, layer.size("feed_forward_length")));
  }
  return head(b, norm(b, "output_norm", x));
}

Value glm4moe_layer(Builder layer, Value x) {
  const Builder b = layer.root();
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope =
      has_rope_axes(b) ? multimodal_rope(b, RopeAxes::InRuns) : rope_style(b, RopeLayout::Halves);

  Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x));
  if (has_qk_norms(layer)) qkv = qkv.normed(norm);
  x = x + attention_output(layer, attend(qkv.rotated(rope)));
  return x + deepseek_ffn(layer, norm(layer, "post_attention_norm", x), {plan::Route::Score::Sigmoid});
}

Value describe_glm4moe(Builder b) {
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = glm4moe_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x));
}

void map_glm4(Mapping& m) {
  if (m["model_type"].get<std::string_view>("") == "glm4") m.assume(R"({"partial_rotary_factor": 0.5})");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.tensor("mlp.gate_up_proj", "ffn_up");
  m.tensor("post_self_attn_layernorm", "post_attention_norm");
  m.tensor("post_mlp_layernorm", "post_ffw_norm");
  m.drop_extra_layers();
  m.drop("visual");
}

void map_glm4moe(Mapping& m) {
  const bool is_solar = m["model_type"].get<std::string_view>("") == "solar_open";
  m.assume(is_solar
               ? R"({"norm_topk_prob": true})"
               : R"({"norm_topk_prob": true, "partial_rotary_factor": 0.5, "first_k_dense_replace": 1})");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  map_routed_and_shared(m, Gating::Sigmoid);
  m.tensor("post_attention_layernorm", "post_attention_norm");
  m.drop("visual");
}

}  // namespace

extern const Architecture glm4{
    "glm4",
    describe_glm4,
    {map_glm4, {"Glm4ForCausalLM", "Glm4vForConditionalGeneration", "GlmOcrForConditionalGeneration"}}};
extern const Architecture glm4moe{
    "glm4moe",
    describe_glm4moe,
    {map_glm4moe, {"Glm4MoeForCausalLM", "Glm4vMoeForConditionalGeneration", "SolarOpenForCausalLM"}},
    {glm4moe_layer}};

}  // namespace norma::models
