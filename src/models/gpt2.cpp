// GPT-2, and StarCoder, which has the same graph. Positions are learned, and nothing is rotated.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value gpt2_decoder(Builder b) {
  const NormStyle norm = layer_norm(b).biased();

  const Value tokens = embed_tokens(b);
  Value x = tokens + embed_positions(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_fused_qkv(layer, norm(layer, "attn_norm", x), Presence::Required);
    x = x + attention_output(layer, attend(qkv), Presence::Required);
    x = x + plain_ffn(layer, norm(layer, "ffn_norm", x), Activation::Gelu, Presence::Required);
  }
  return norm(b, "output_norm", x);
}

Value describe_gpt2(Builder b) { return head(b, gpt2_decoder(b), Presence::Optional, Presence::Optional); }
Value describe_starcoder(Builder b) { return head(b, gpt2_decoder(b)); }

}  // namespace

extern const Architecture gpt2{"gpt2", describe_gpt2};
extern const Architecture starcoder{"starcoder", describe_starcoder};

}  // namespace norma::models
