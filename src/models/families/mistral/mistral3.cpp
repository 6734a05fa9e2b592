// Ministral 3, Devstral 2 and Mistral Small 3. It is Llama, with queries that grow beyond the original
// context.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/image_rows.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_mistral3(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = with_divisors(b, with_stated_yarn_betas(b, mistral_rope(b)));
  const Windows windows = publishers_windows(b, 0);
  const plan::ScaleByPosition temperature{b.get("attention.temperature_scale", 0.0f),
                                          trained_original_context(b)};

  Value x = ImageRows(b).among(embed_tokens(b));
  for (const Builder layer : b.layers()) {
    Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    if (temperature.growth != 0) qkv.q = scale_by_position(temperature, qkv.q);
    x = x + attention_output(layer, attend(qkv, {.mask = windows.mask(layer)}), Presence::Optional);
    x = x + dense_or_routed_ffn(layer, norm(layer, "ffn_norm", x));
  }
  return head(b, norm(b, "output_norm", x));
}

void map_mistral3(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.pair_adjacent();
  m.map_optional_window();
  m.set_real("attention.temperature_scale", m.rope_setting("llama_4_scaling_beta").get(0.0));
  if (const Field period = m.rope_setting("original_max_position_embeddings"))
    m.set_count("rope.scaling.original_context_length", period);
  m.drop("vision_tower");
  m.drop("multi_modal_projector");
}

}  // namespace

extern const Architecture mistral3{"mistral3",
                                   describe_mistral3,
                                   {map_mistral3,
                                    {"Ministral3ForCausalLM", "Mistral3ForConditionalGeneration/ministral3",
                                     "Mistral3ForConditionalGeneration/mistral"}}};

}  // namespace norma::models
