// BitNet b1.58. Each branch has a second norm, just before its last projection.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_bitnet(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = rope_style(b, RopeLayout::Halves);

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    x = x + attention_output(layer, norm(layer, "attn_sub_norm", attend(qkv)));

    const Value h = norm(layer, "ffn_norm", x);
    const Value gate = linear(layer, "ffn_gate", h, layer.size("feed_forward_length"));
    const Value up = linear(layer, "ffn_up", h, gate.width);
    x = x + linear(layer, "ffn_down", norm(layer, "ffn_sub_norm", glu(Activation::Silu, gate, up)), x.width);
  }
  return head(b, norm(b, "output_norm", x), Presence::Never);
}

void map_bitnet(Mapping& m) {
  m.assume(R"({"hidden_act": "relu2", "rope_theta": 500000.0, "tie_word_embeddings": false})");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.expect("tie_word_embeddings", true);
  m.tensor("self_attn.attn_sub_norm", "attn_sub_norm");
  m.tensor("mlp.ffn_sub_norm", "ffn_sub_norm");
}

}  // namespace

extern const Architecture bitnet{"bitnet", describe_bitnet, {map_bitnet, {"BitNetForCausalLM"}}};

}  // namespace norma::models
