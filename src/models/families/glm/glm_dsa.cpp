// GLM 5. It is DeepSeek V3.2, except that a layer may reuse the keys that an earlier one chose.

#include "base/error.h"
#include "blocks/deepseek_ffn.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

bool runs_indexer(Builder layer) {
  if (const auto listed = layer.flag("attention.indexer.types")) return *listed;
  if (layer.size("context_length") < 1 << 20) return true;
  const int i = layer.index();  // GLM 5.2's pattern, for its files that do not list it.
  return i < 2 || (i % 4 == 2 && i <= 74);
}

/// A layer with an indexer replaces the `selection` of keys.
Value glm_dsa_layer(Builder layer, Value x, bool indexes, std::optional<Value>& selection) {
  const LatentAttention attention = latent_attention(layer.root(), YarnMultiplier::Unread);
  const NormStyle norm = rms_norm(layer);
  const float indexer_epsilon = layer.follows_llama_cpp() ? 0 : 1e-6f;
  const NormStyle indexer_norm = NormStyle{NormStyle::Function::Layer, indexer_epsilon}.biased();

  const Value h = norm(layer, "attn_norm", x);
  const Value query = attention.compress_query(layer, h);
  if (indexes) {
    selection = index_keys(layer, h, query, indexer_norm, attention.rope);
  } else {
    layer.ignore("indexer.");
  }
  x = x + attention(layer, h, attention.queries(layer, "attn_q_b", query), selection);
  return x + deepseek_ffn(layer, norm(layer, "ffn_norm", x), {plan::Route::Score::Sigmoid});
}

Value glm_dsa_mtp_layer(Builder layer, Value x) {
  std::optional<Value> selection;
  return glm_dsa_layer(layer, x, !skips_indexer(layer), selection);
}

Value describe_glm_dsa(Builder b) {
  if (!runs_indexer(b.layer(0)))
    fail("key '{}' has the first layer reuse a selection", b.full_key("attention.indexer.types"));
  Value x = embed_tokens(b);
  std::optional<Value> selection;
  for (const Builder layer : b.decoder_layers()) x = glm_dsa_layer(layer, x, runs_indexer(layer), selection);
  return head(b, rms_norm(b)(b, "output_norm", x));
}

void map_glm_dsa(Mapping& m) {
  map_deepseek(m);
  map_indexer(m);
  if (const Field weight = m.rope_setting("mscale_all_dim")) weight.refuse();
  map_indexer_types(m);
  m.set_for_mtp("attention.indexer.types", 1);
}

}  // namespace

extern const Architecture glm_dsa{
    "glm-dsa", describe_glm_dsa, {map_glm_dsa, {"GlmMoeDsaForCausalLM"}}, {glm_dsa_mtp_layer}};

}  // namespace norma::models
