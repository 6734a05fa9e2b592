// Llama, and the many models that share its graph, such as Mistral, Mixtral and SmolLM.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value llama_ffn(Builder layer, Value x) {
  if (layer.count("expert_count") == 0) return gated_ffn(layer, x, Activation::Silu, Presence::Optional);
  return routed_ffn(layer, x, renormalised_top_experts(layer), layer.size("feed_forward_length"));
}

Value describe_llama(Builder b) {
  const NormStyle norm = rms_norm(b);
  RopeStyle rope = rope_style(b, RopeLayout::Adjacent);
  rope.divisors = rope_divisors(b, rope);

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    x = x + attention_output(layer, attend(qkv), Presence::Optional);
    x = x + llama_ffn(layer, norm(layer, "ffn_norm", x));
  }
  return head(b, norm(b, "output_norm", x));
}

void map_llama(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.pair_adjacent();
  m.stop_at_window(m["sliding_window"]);
  if (m["num_local_experts"]) m.map_experts();
}

}  // namespace

extern const Architecture llama{
    "llama", describe_llama, {map_llama, {"LlamaForCausalLM", "MistralForCausalLM", "MixtralForCausalLM"}}};

}  // namespace norma::models
