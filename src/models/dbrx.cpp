// DBRX. Despite its name, "attn_output_norm" is the norm before the experts.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_dbrx(Builder b) {
  const NormStyle norm = layer_norm(b);
  const RopeStyle rope = rope_style(b, RopeLayout::Halves);
  const auto limit = b.get<float>("attention.clamp_kqv");

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_fused_qkv(layer, norm(layer, "attn_norm", x)).clamped(limit).rotated(rope);
    x = x + attention_output(layer, attend(qkv));
    x = x + routed_ffn(layer, norm(layer, "attn_output_norm", x), renormalised_top_experts(layer),
                       layer.size("feed_forward_length"));
  }
  return head(b, norm(b, "output_norm", x), Presence::Required);
}

}  // namespace

extern const Architecture dbrx{"dbrx", describe_dbrx};

}  // namespace norma::models
