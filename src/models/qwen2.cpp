// Qwen2 and Qwen2.5. Their files carry a window, which llama.cpp does not apply.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_qwen2(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = rope_style(b, RopeLayout::Halves);

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    x = x + attention_output(layer, attend(qkv));
    x = x + gated_ffn(layer, norm(layer, "ffn_norm", x), Activation::Silu);
  }
  return head(b, norm(b, "output_norm", x), Presence::Optional, Presence::Optional);
}

}  // namespace

extern const Architecture qwen2{"qwen2", describe_qwen2};

}  // namespace norma::models
