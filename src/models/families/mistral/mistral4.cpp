// Mistral Small 4: DeepSeek's latent attention and experts, with queries that grow beyond the original
// context.

#include "blocks/attention.h"
#include "blocks/image_rows.h"
#include "blocks/latent_attention.h"
#include "blocks/shared_experts.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

/// llama.cpp's converter leaves it out of the files that it makes from Hugging Face checkpoints.
plan::ScaleByPosition mistral4_temperature(Builder b) {
  const int period = b.count("attention.temperature_length");
  return {b.get("attention.temperature_scale", b.follows_llama_cpp() ? 0 : 0.1f),
          period > 0 ? period : trained_original_context(b)};
}

Value mistral4_ffn(Builder layer, Value x) {
  if (is_leading_dense(layer)) return swiglu_ffn(layer, x);
  const plan::Route route = with_selection_bias(layer, stated_routing(layer, plan::Route::Score::Softmax));
  return routed_and_shared(layer, x, route, counted_shared_width(layer));
}

Value describe_mistral4(Builder b) {
  const NormStyle norm = rms_norm(b);
  const LatentAttention attention = latent_attention(b, YarnMultiplier::DividesGain);
  const plan::ScaleByPosition temperature = mistral4_temperature(b);

  Value x = ImageRows(b).among(embed_tokens(b));
  for (const Builder layer : b.decoder_layers()) {
    const Value h = norm(layer, "attn_norm", x);
    Value q = attention.queries(layer, "attn_q_b", attention.compress_query(layer, h));
    if (temperature.growth != 0) q = scale_by_position(temperature, q);
    x = x + attention(layer, h, q);
    x = x + mistral4_ffn(layer, norm(layer, "ffn_norm", x));
  }
  return head(b, norm(b, "output_norm", x));
}

void map_mistral4(Mapping& m) {
  m.assume(R"({"norm_topk_prob": true})");
  m.map_sizes();
  m.map_rms_epsilon();
  m.expect_activation("silu");
  map_latent_rope(m);
  if (const Field weight = m.rope_setting("mscale_all_dim"); weight.get(1.0) != 1) weight.refuse();
  map_latent_attention(m);
  map_routed_and_shared(m, Gating::Softmax);
  m.set_real("attention.temperature_scale", m.rope_setting("llama_4_scaling_beta"));
  m.set_count("attention.temperature_length", m.rope_setting("original_max_position_embeddings"));
  m.drop("vision_tower");
  m.drop("multi_modal_projector");
}

}  // namespace

extern const Architecture mistral4{
    "mistral4",
    describe_mistral4,
    {map_mistral4, {"Mistral4ForCausalLM", "Mistral3ForConditionalGeneration/mistral4"}}};

}  // namespace norma::models
