// gpt-oss: attention sinks, alternating windows, and biased experts. Despite its name, "post_attention_norm"
// is the norm before the experts.

#include "base/error.h"
#include "blocks/arithmetic.h"
#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value gpt_oss_experts(Builder layer, Value x) {
  // A softmax over the best logits is the same as one over all of them, renormalised. Groups would differ.
  const plan::Route route = renormalised_top_experts(layer);
  if (route.groups > 1) fail("key '{}' is not supported", layer.full_key("expert_group_count"));
  const Value choices = choose_experts(layer, x, route, Presence::Required);

  const auto project = [&](std::string_view name, Value input, int inputs, int outputs) {
    return expert_matmul(bind_experts(layer, name, inputs, outputs, Presence::Required), input, choices)
        .named(layer, name);
  };
  const int width = layer.size("expert_feed_forward_length");
  const Value gate = project("ffn_gate_exps", x, x.width, width);
  const Value up = project("ffn_up_exps", x, x.width, width);
  const Value down = project("ffn_down_exps", shifted_swiglu(layer, gate, up), width, x.width);
  return mix_experts(down, choices).named(layer, "ffn_experts");
}

Value describe_gpt_oss(Builder b) {
  const NormStyle norm = rms_norm(b);
  const Windows windows{.size = b.size("attention.sliding_window"), .usual_period = 2};
  RopeStyle global = rope_style(b, RopeLayout::Halves);
  // Most published files lack the key.
  global.yarn_rounds_ramp = b.follows_llama_cpp() || b.get("rope.scaling.yarn_truncate", false);
  const RopeStyle local = local_rope(b, global, trained_rope_base(b));

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv =
        project_qkv(layer, norm(layer, "attn_norm", x)).rotated(windows.is_local(layer) ? local : global);
    const Scores scores{.mask = windows.mask(layer),
                        .sinks = layer.floats("attn_sinks.weight", {qkv.heads.count})};
    x = x + attention_output(layer, attend(qkv, scores), Presence::Required);
    x = x + gpt_oss_experts(layer, norm(layer, "post_attention_norm", x));
  }
  return head(b, norm(b, "output_norm", x), Presence::Required);
}

void map_gpt_oss(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.map_windows(2);
  m.map_experts();
  m.set_count("expert_feed_forward_length", m["intermediate_size"]);
  m.expect("swiglu_alpha", 1.702);
  m.expect("swiglu_limit", 7.0);

  m.tensor("self_attn.sinks", "attn_sinks.weight");
  m.tensor("post_attention_layernorm", "post_attention_norm");
  m.tensor("mlp.router", "ffn_gate_inp");
  m.tensor("mlp.experts.down_proj", "ffn_down_exps.weight", transposed);
  m.tensor("mlp.experts.down_proj_bias", "ffn_down_exps.bias");
  // The outputs are the last axis, and those of the gate alternate with the others.
  const auto every_other = [](int first) {
    return [=](const View& tensor) {
      const size_t outputs = tensor.shape.size() - 1;
      return tensor.unfold(outputs, {-1, 2}).pick(outputs + 1, first).swap_axes(1, outputs);
    };
  };
  m.tensor("mlp.experts.gate_up_proj", "ffn_gate_exps.weight", every_other(0));
  m.tensor("mlp.experts.gate_up_proj", "ffn_up_exps.weight", every_other(1));
  m.tensor("mlp.experts.gate_up_proj_bias", "ffn_gate_exps.bias", every_other(0));
  m.tensor("mlp.experts.gate_up_proj_bias", "ffn_up_exps.bias", every_other(1));

  // In MXFP4, as published, the outputs are already the rows.
  const auto every_other_row = [](int first) {
    return [=](const View& tensor) { return tensor.unfold(1, {-1, 2}).pick(2, first); };
  };
  m.tensor("mlp.experts.down_proj_blocks", "ffn_down_exps.weight");
  m.tensor("mlp.experts.gate_up_proj_blocks", "ffn_gate_exps.weight", every_other_row(0));
  m.tensor("mlp.experts.gate_up_proj_blocks", "ffn_up_exps.weight", every_other_row(1));
}

}  // namespace

extern const Architecture gpt_oss{"gpt-oss", describe_gpt_oss, {map_gpt_oss, {"GptOssForCausalLM"}}};

}  // namespace norma::models
