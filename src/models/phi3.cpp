// Phi-3 and Phi-4, and Phi-3.5-MoE, whose RMS norms have a bias. Their files carry a window, which llama.cpp
// does not apply.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value phi3_decoder(Builder b, Presence bias, Value (*ffn)(Builder layer, Value x)) {
  const NormStyle norm = rms_norm(b).biased(bias);
  RopeStyle rope = rope_style(b, RopeLayout::Halves);
  rope.divisors = long_rope_factors(b, rope);

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    x = x + attention_output(layer, attend(qkv), bias);
    x = x + ffn(layer, norm(layer, "ffn_norm", x));
  }
  return norm(b, "output_norm", x);
}

/// "ffn_up" holds the gate's rows, then its own.
Value phi3_ffn(Builder layer, Value x) {
  const int width = layer.size("feed_forward_length");
  const plan::MatMul fused = bind_linear(layer, "ffn_up", x.width, 2 * width, Presence::Never);
  const Value gate = matmul(outputs_of(fused, 0, width), x).named(layer.full_name("ffn_gate"));
  const Value up = matmul(outputs_of(fused, width, width), x).named(layer.full_name("ffn_up"));
  return linear(layer, "ffn_down", glu(Activation::Silu, gate, up), x.width);
}

Value phimoe_ffn(Builder layer, Value x) {
  return routed_ffn(layer, x, renormalised_top_experts(layer), layer.size("feed_forward_length"));
}

Value describe_phi3(Builder b) { return head(b, phi3_decoder(b, Presence::Never, phi3_ffn)); }

Value describe_phimoe(Builder b) {
  return head(b, phi3_decoder(b, Presence::Required, phimoe_ffn), Presence::Required, Presence::Required);
}

void map_phi3(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.stop_at_window(m["sliding_window"]);
  m.tensor("self_attn.qkv_proj", "attn_qkv");
  m.tensor("mlp.gate_up_proj", "ffn_up");
}

void refuse_phimoe(Mapping& m) {
  m["architectures"].refuse("GGUF's phimoe has neither its LayerNorm nor its sparsemixer routing");
}

}  // namespace

extern const Architecture phi3{"phi3", describe_phi3, {map_phi3, {"Phi3ForCausalLM"}}};
extern const Architecture phimoe{"phimoe", describe_phimoe, {refuse_phimoe, {"PhimoeForCausalLM"}}};

}  // namespace norma::models
