// DeepSeek V2, V3 and R1, and others with their latent attention, such as Kimi K2 and Mistral Large 3.

#include "blocks/deepseek_ffn.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

// Many published files lack keys that their model needs, so their sizes stand for those.

bool is_lite(Builder b, size_t depth) {
  return depth == 26 || depth == 27 || (depth == 48 && b.vocabulary_size() == 128256);
}

UsualRouting usual_routing(Builder b, size_t depth) {
  using enum plan::Route::Score;
  const bool is_glm = (depth == 47 || depth == 48) && b.vocabulary_size() == 154880;
  if (is_glm) return {Sigmoid};
  if (b.follows_llama_cpp()) return {Softmax};
  const int experts = b.count("expert_count");
  if (depth == 60 && experts == 160) return {.score = Softmax, .groups = 8, .used_groups = 3};  // V2
  if (depth == 61 && experts == 256) return {.score = Sigmoid, .groups = 8, .used_groups = 4};  // V3 and R1
  return {Softmax};
}

LatentAttention deepseek2_attention(Builder b, size_t depth) {
  LatentAttention attention = latent_attention(b, YarnMultiplier::CancelsGain);
  const bool is_kimi_k2 = depth == 61 && b.count("expert_count") == 384;
  if (is_kimi_k2 && !b.follows_llama_cpp())
    attention.rope.yarn_fast_beta = b.get("rope.scaling.yarn_beta_fast", 1.0f);
  return attention;
}

Value deepseek2_layer(Builder layer, Value x) {
  const Builder b = layer.root();
  const size_t depth = b.size("block_count") - b.count("nextn_predict_layers");
  const LatentAttention attention = deepseek2_attention(b, depth);
  const NormStyle norm = rms_norm(b);
  const bool compresses_queries = !is_lite(b, depth) && b.get<int>("attention.q_lora_rank") != 0;
  const float temperature = b.get("attention.temperature_scale", 0.0f);

  const Value h = norm(layer, "attn_norm", x);
  Value q = compresses_queries ? attention.queries(layer, "attn_q_b", attention.compress_query(layer, h))
                               : attention.queries(layer, "attn_q", h);
  if (temperature != 0) q = scale_by_position({temperature, b.size("attention.temperature_length")}, q);
  x = x + attention(layer, h, q);
  return x + deepseek_ffn(layer, norm(layer, "ffn_norm", x), usual_routing(b, depth));
}

Value describe_deepseek2(Builder b) {
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = deepseek2_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x));
}

}  // namespace

extern const Architecture deepseek2{
    "deepseek2",
    describe_deepseek2,
    {map_deepseek,
     {"DeepseekV2ForCausalLM", "DeepseekV3ForCausalLM", "Glm4MoeLiteForCausalLM", "YoutuForCausalLM"}},
    {deepseek2_layer}};

}  // namespace norma::models
