// Ricursive: a norm on both sides of each branch, and global layers that are not rotated. Attention is gated,
// and its values read a blend of the layer's input and the embedding.

#include <cmath>

#include "base/rounded.h"
#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Qkv ricursive_qkv(Builder layer, Value x, Value embedded) {
  Value blend = x;
  if (layer.root().layer(0).has("attn_vres_lambda.weight")) {
    const float share = 1 / (1 + rounded::exp(-layer.floats("attn_vres_lambda.weight", {1})[0]));
    blend = x * share + embedded * (1 - share);
  }
  const Heads heads = heads_of(layer);
  return {layer, heads, linear(layer, "attn_q", x, heads.count * heads.key_size),
          linear(layer, "attn_k", x, heads.kv_count * heads.key_size),
          linear(layer, "attn_v", blend, heads.kv_count * heads.value_size)};
}

Value ricursive_ffn(Builder layer, Value x) {
  const int width = layer.size("feed_forward_length");
  const float limit =
      layer.has_key("swiglu_clamp") ? real_of_layer(layer, layer.full_key("swiglu_clamp")) : 0;
  const Value gate = linear(layer, "ffn_gate", x, width);
  return linear(layer, "ffn_down", clamped_swiglu(gate, linear(layer, "ffn_up", x, width), limit), x.width);
}

Value describe_ricursive(Builder b) {
  const NormStyle norm = rms_norm(b);
  const Windows windows{.size = b.size("attention.sliding_window"), .usual_period = 5};
  const RopeStyle rope = local_rope(b, rope_style(b, RopeLayout::Halves), trained_rope_base(b));
  const bool is_gated = b.layer(0).has("attn_gate.weight");

  const Value embedded = scaled_if_set(embed_tokens(b), b.get("embedding_scale", 0.0f));
  Value x = embedded;
  for (const Builder layer : b.layers()) {
    const Value h = norm(layer, "attn_norm", x);
    Qkv qkv = ricursive_qkv(layer, h, embedded).normed(norm);
    if (layer.flag("attention.rope_pattern").value_or(windows.is_local(layer))) qkv = qkv.rotated(rope);
    Value heads = attend(qkv, {.mask = windows.mask(layer)});
    if (is_gated) heads = gate_heads(layer, heads, h);
    x = x + norm(layer, "post_attention_norm", attention_output(layer, heads));
    x = x + norm(layer, "post_ffw_norm", ricursive_ffn(layer, norm(layer, "ffn_norm", x)));
  }
  return head(b, norm(b, "output_norm", x));
}

}  // namespace

extern const Architecture ricursive{"ricursive", describe_ricursive};

}  // namespace norma::models
