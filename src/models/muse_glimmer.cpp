// Muse Glimmer: a norm on both sides of each branch, gated attention, and global layers that are not rotated.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_muse_glimmer(Builder b) {
  const NormStyle norm = rms_norm(b);
  const NormStyle post_norm{NormStyle::Function::Rms, 1e-8f};
  const Windows windows{.size = b.size("attention.sliding_window"), .usual_period = 4};
  const RopeStyle main_rope = rope_style(b, RopeLayout::Adjacent);
  const RopeStyle rope = local_rope(b, main_rope, main_rope.base).unscaled();

  Value x = norm.weightless()(b, "token_embd_norm", embed_tokens(b));
  for (const Builder layer : b.layers()) {
    const Value h = norm(layer, "attn_norm", x);
    Qkv qkv = project_qkv(layer, h).normed(norm);
    if (windows.is_local(layer)) qkv = qkv.rotated(rope);
    const Value heads = gate_heads(layer, attend(qkv, {.mask = windows.mask(layer)}), h);
    x = x + post_norm(layer, "post_attention_norm", attention_output(layer, heads));
    x = x + post_norm(layer, "post_ffw_norm", gated_ffn(layer, norm(layer, "ffn_norm", x), Activation::Silu));
  }
  const Value logits = head(b, norm(b, "output_norm", x), Presence::Required);
  return cap_logits(b, logits * b.get<float>("logit_scale"), 30);
}

}  // namespace

extern const Architecture muse_glimmer{"muse-glimmer", describe_muse_glimmer};

}  // namespace norma::models
