// Qwen2 and Qwen2.5, with their mixture of experts and the language model of their VL models.

#include "blocks/attention.h"
#include "blocks/image_rows.h"
#include "blocks/shared_experts.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value qwen2_with(Builder b, const NormStyle& norm, const RopeStyle& rope,
                 Value (*ffn)(Builder layer, Value x)) {
  const Windows windows = listed_windows(b);

  Value x = ImageRows(b).among(embed_tokens(b));
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    x = x + attention_output(layer, attend(qkv, {.mask = windows.mask(layer)}));
    x = x + ffn(layer, norm(layer, "ffn_norm", x));
  }
  return head(b, norm(b, "output_norm", x), Presence::Optional, Presence::Optional);
}

Value describe_qwen2(Builder b) {
  return qwen2_with(b, rms_norm(b), rope_style(b, RopeLayout::Halves), swiglu_ffn);
}

Value describe_qwen2vl(Builder b) {
  NormStyle norm = rms_norm(b);
  if (b.follows_llama_cpp()) norm.epsilon = 0;  // It never reads the key.
  b.unapplied_by_llama_cpp({"output.bias"});
  return qwen2_with(b, norm, multimodal_rope(b, RopeAxes::InRuns), swiglu_ffn);
}

Value describe_qwen2moe(Builder b) {
  return qwen2_with(b, rms_norm(b), rope_style(b, RopeLayout::Halves), [](Builder layer, Value x) {
    const Value routed = qwen_experts(layer, x, top_experts(layer));
    return routed + gated_shared_expert(layer, x);
  });
}

void map_qwen2(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.assume(R"({"sliding_window": 4096})");
  m.map_switched_window(m["max_window_layers"].get(28));
}

void map_qwen2vl(Mapping& m) {
  map_qwen2(m);
  m.map_rope_axes();
  m.drop("visual");
}

void map_qwen2moe(Mapping& m) {
  m.expect("use_sliding_window", false);
  m.expect("norm_topk_prob", false);
  map_qwen2(m);
  m.map_experts();
  m.map_gated_shared_expert();
}

}  // namespace

extern const Architecture qwen2{"qwen2", describe_qwen2, {map_qwen2, {"Qwen2ForCausalLM"}}};
extern const Architecture qwen2moe{"qwen2moe", describe_qwen2moe, {map_qwen2moe, {"Qwen2MoeForCausalLM"}}};
extern const Architecture qwen2vl{"qwen2vl",
                                  describe_qwen2vl,
                                  {map_qwen2vl,
                                   {"Qwen2VLForConditionalGeneration", "Qwen2_5_VLForConditionalGeneration",
                                    "Qwen2_5OmniForConditionalGeneration", "Qwen2_5OmniModel"}}};

}  // namespace norma::models
