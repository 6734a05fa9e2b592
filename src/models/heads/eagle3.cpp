// EAGLE-3 (Li et al., 2025). One Llama layer reads the next token's embedding beside a fusion of a low, a
// middle and a high layer of the model. Further ahead, its own last result stands in for that fusion.

#include "base/error.h"
#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "models/heads/design.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_eagle3(Builder b, Target& model, DraftHead& head) {
  if (b.size("block_count") != 1) fail("EAGLE-3 has one layer, but this head has {}", b.size("block_count"));
  model.expect_width(b, "target_hidden_size");
  const int width = b.size("embedding_length");
  const HeadInputs in = model.feed(b, model.listed_layer_inputs(b), width);
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = with_divisors(b, rope_style(b, RopeLayout::Adjacent));

  // Either the features or the state are zeros.
  const Value features =
      b.get("norm_before_fc", false) ? norm(b, "enc.output_norm", in.features) : in.features;
  const Value fused = linear(b, "fc", features, width) + in.state;

  const Builder layer = b.layer(0);
  const Value embedding = norm(layer, "attn_norm", model.embedding(b));
  const Value normed = norm(layer, "attn_norm_2", fused);
  const Qkv qkv = project_qkv(layer, plan::concat({embedding, normed})).rotated(rope);
  Value x = (b.get("norm_before_residual", false) ? normed : fused) + attention_output(layer, attend(qkv));
  x = x + swiglu_ffn(layer, norm(layer, "ffn_norm", x));
  b.output("state", x);
  return model.logits(b, norm(b, "output_norm", x), head.tokens);
}

}  // namespace

extern const HeadDesign eagle3_design{"eagle3", "EAGLE-3", DraftHead::Kind::Chained, describe_eagle3};

}  // namespace norma::models
