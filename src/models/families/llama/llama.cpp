// Llama, and the many models that share its graph, such as Mistral, Mixtral and SmolLM.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/image_rows.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

/// Files of Mistral 7B v0.1 and its fine-tunes lack their window. Later versions have none, and another base.
int usual_llama_window(Builder b) {
  const bool is_first_mistral = b.size("block_count") == 32 && b.count("attention.head_count") == 32 &&
                                b.count("attention.head_count_kv") == 8 && b.count("expert_count") == 0 &&
                                b.size("context_length") <= 32768 && trained_rope_base(b) == 10000 &&
                                !b.has_key("rope.scaling.factor");
  return is_first_mistral ? 4096 : 0;
}

Value describe_llama(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = with_divisors(b, rope_style(b, RopeLayout::Adjacent));
  const Windows windows = publishers_windows(b, usual_llama_window(b));

  Value x = ImageRows(b).among(embed_tokens(b));
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).rotated(rope);
    x = x + attention_output(layer, attend(qkv, {.mask = windows.mask(layer)}), Presence::Optional);
    x = x + dense_or_routed_ffn(layer, norm(layer, "ffn_norm", x));
  }
  return head(b, norm(b, "output_norm", x));
}

void map_llama(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  const std::string_view model_class = m.model_class();
  if (!model_class.starts_with("Helium")) m.pair_adjacent();
  if (const auto limit = m["clip_qkv"]) limit.refuse();
  if (model_class.starts_with("Mistral") || model_class.starts_with("Ministral"))
    m.assume(R"({"sliding_window": 4096})");
  if (model_class.starts_with("Cwm") && !m["layer_types"]) m["layer_types"].refuse();
  if (model_class.starts_with("Llama") || !m["use_sliding_window"].get(true)) {
    m.set_count("attention.sliding_window", 0);
  } else {
    m.map_optional_window();
  }
  if (m["num_local_experts"]) m.map_experts();
  if (model_class.ends_with("ForConditionalGeneration")) {
    m.model_prefix("text_model");
    m.drop("vision_model");
    m.drop("connector");
  }
}

}  // namespace

extern const Architecture llama{
    "llama",
    describe_llama,
    {map_llama,
     {"LlamaForCausalLM", "MistralForCausalLM", "MixtralForCausalLM", "MinistralForCausalLM",
      "CwmForCausalLM", "HeliumForCausalLM", "InternLM3ForCausalLM", "IQuestCoderForCausalLM",
      "Idefics3ForConditionalGeneration/llama", "SmolVLMForConditionalGeneration/llama"}}};

}  // namespace norma::models
