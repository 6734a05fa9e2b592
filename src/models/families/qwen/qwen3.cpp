// Qwen3 and the language model of Qwen3-VL, dense or with experts. Each head of the queries and keys is
// normed before it is rotated.

#include "blocks/attention.h"
#include "blocks/image_rows.h"
#include "blocks/shared_experts.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value qwen3_with(Builder b, const RopeStyle& rope, Value (*ffn)(Builder layer, Value x)) {
  const NormStyle norm = rms_norm(b);
  const Windows windows = listed_windows(b);
  const ImageRows images(b, true);

  Value x = images.among(embed_tokens(b));
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).normed(norm).rotated(rope);
    x = x + attention_output(layer, attend(qkv, {.mask = windows.mask(layer)}));
    x = images.after(layer, x + ffn(layer, norm(layer, "ffn_norm", x)));
  }
  return head(b, norm(b, "output_norm", x));
}

Value qwen3_experts(Builder layer, Value x) {
  return qwen_experts(layer, x, renormalised_top_experts(layer));
}

Value describe_qwen3(Builder b) {
  b.ignore("cls.output.");  // A reranker's head, which follows the pooling.
  return qwen3_with(b, rope_style(b, RopeLayout::Halves), swiglu_ffn);
}

Value describe_qwen3moe(Builder b) { return qwen3_with(b, rope_style(b, RopeLayout::Halves), qwen3_experts); }

Value describe_qwen3vl(Builder b) {
  b.ignore("cls.output.");
  return qwen3_with(b, multimodal_rope(b, RopeAxes::Interleaved), swiglu_ffn);
}

Value describe_qwen3vlmoe(Builder b) {
  return qwen3_with(b, multimodal_rope(b, RopeAxes::Interleaved), qwen3_experts);
}

void map_qwen3_with(Mapping& m, int first_local_layer) {
  m.assume(R"({"sliding_window": 4096})");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.map_switched_window(first_local_layer);
}

void map_qwen3(Mapping& m) { map_qwen3_with(m, m["max_window_layers"].get(28)); }

void map_qwen3moe(Mapping& m) {
  map_qwen3_with(m, 0);
  m.map_experts();
  m.expect("norm_topk_prob", true);
}

void map_qwen3vl(Mapping& m) {
  map_qwen3(m);
  m.map_rope_axes();
  m.drop("visual");
  const Field deepstack = m.whole_config()["vision_config"]["deepstack_visual_indexes"];
  m.set_count("n_deepstack_layers", static_cast<int>(deepstack.elements().size()));  // For llama.cpp.
}

void map_qwen3vlmoe(Mapping& m) {
  map_qwen3vl(m);
  m.map_experts();
  m.expect("norm_topk_prob", true);
  // The published stacks have a row for each input, and those that transformers saves one for each output.
  const int width = m.width();
  const int inner = m["moe_intermediate_size"].positive();
  for (const int half : {0, 1}) {
    m.tensor("mlp.experts.gate_up_proj", half == 0 ? "ffn_gate_exps.weight" : "ffn_up_exps.weight",
             [=](const View& stack) {
               return share_of_rows(half, 2)(stack.size(2) == width ? stack : stack.swap_axes(1, 2));
             });
  }
  m.tensor("mlp.experts.down_proj", "ffn_down_exps.weight",
           [=](const View& stack) { return stack.size(2) == inner ? stack : stack.swap_axes(1, 2); });
}

}  // namespace

extern const Architecture qwen3{"qwen3", describe_qwen3, {map_qwen3, {"Qwen3ForCausalLM"}}};
extern const Architecture qwen3moe{"qwen3moe", describe_qwen3moe, {map_qwen3moe, {"Qwen3MoeForCausalLM"}}};
extern const Architecture qwen3vl{
    "qwen3vl", describe_qwen3vl, {map_qwen3vl, {"Qwen3VLForConditionalGeneration"}}};
extern const Architecture qwen3vlmoe{
    "qwen3vlmoe",
    describe_qwen3vlmoe,
    {map_qwen3vlmoe, {"Qwen3VLMoeForConditionalGeneration", "Qwen3OmniMoeForConditionalGeneration"}}};

}  // namespace norma::models
