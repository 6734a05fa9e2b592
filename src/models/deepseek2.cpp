// DeepSeek V2, V3 and R1, and others with their latent attention, such as Kimi K2 and Mistral Large 3.

#include "blocks/deepseek_ffn.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_deepseek2(Builder b) {
  const std::vector<Builder> layers = b.decoder_layers();
  const LatentAttention attention = latent_attention(b, YarnMultiplier::CancelsGain);
  const NormStyle norm = attention.norm;

  // Some published files lack the keys for these two choices, so their sizes stand for them.
  const size_t depth = layers.size();
  const bool lite = depth == 26 || depth == 27 || (depth == 48 && b.vocabulary_size() == 128256);
  const bool glm = (depth == 47 || depth == 48) && b.vocabulary_size() == 154880;
  const bool compresses_queries = !lite && b.get<int>("attention.q_lora_rank") != 0;
  const auto usual_score = glm ? plan::Route::Score::Sigmoid : plan::Route::Score::Softmax;
  const float temperature = b.get("attention.temperature_scale", 0.0f);

  Value x = embed_tokens(b);
  for (const Builder layer : layers) {
    const Value h = norm(layer, "attn_norm", x);
    Value q = compresses_queries ? attention.queries(layer, "attn_q_b", attention.compress_query(layer, h))
                                 : attention.queries(layer, "attn_q", h);
    if (temperature != 0) q = scale_by_position({temperature, b.size("attention.temperature_length")}, q);
    x = x + attention(layer, h, q);
    x = x + deepseek_ffn(layer, norm(layer, "ffn_norm", x), usual_score);
  }
  return head(b, norm(b, "output_norm", x));
}

}  // namespace

extern const Architecture deepseek2{
    "deepseek2", describe_deepseek2, {map_deepseek, {"DeepseekV2ForCausalLM", "DeepseekV3ForCausalLM"}}};

}  // namespace norma::models
