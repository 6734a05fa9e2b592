// DeepSeek V3.2. In each layer an indexer chooses the keys that latent attention sees.

#include "base/error.h"
#include "blocks/deepseek_ffn.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

Value deepseek32_layer(Builder layer, Value x) {
  const LatentAttention attention = latent_attention(layer.root(), YarnMultiplier::DividesGain);
  const NormStyle norm = rms_norm(layer);
  const NormStyle indexer_norm = NormStyle{NormStyle::Function::Layer, 1e-6f}.biased();
  RopeStyle indexer_rope = attention.rope;
  indexer_rope.layout = RopeLayout::Halves;

  const Value h = norm(layer, "attn_norm", x);
  const Value query = attention.compress_query(layer, h);
  std::optional<Value> selection;
  if (!skips_indexer(layer)) selection = index_keys(layer, h, query, indexer_norm, indexer_rope);
  x = x + attention(layer, h, attention.queries(layer, "attn_q_b", query), selection);
  return x + deepseek_ffn(layer, norm(layer, "ffn_norm", x), {plan::Route::Score::Sigmoid});
}

Value describe_deepseek32(Builder b) {
  if (b.count("expert_gating_func") == 0)
    fail("the model needs a key '{}'", b.full_key("expert_gating_func"));
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = deepseek32_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x));
}

void map_deepseek32(Mapping& m) {
  map_deepseek(m);
  map_indexer(m);
  if (const Field weight = m.rope_setting("mscale_all_dim"); weight.get(1.0) != 1) weight.refuse();
}

}  // namespace

extern const Architecture deepseek32{
    "deepseek32", describe_deepseek32, {map_deepseek32, {"DeepseekV32ForCausalLM"}}, {deepseek32_layer}};

}  // namespace norma::models
