// Gemma 2 and Gemma 3: a norm on both sides of each branch, and local layers between global ones.
// Conversion has already added 1 to every norm's weight.

#include <cmath>

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/image_rows.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

/// The 27B models, which only their number of layers identifies, scale by a head size that they do not have.
float gemma_score_scale(Builder b, int layers_of_27b) {
  const bool is_27b = b.size("block_count") == layers_of_27b;
  const int size = is_27b ? b.size("embedding_length") / b.size("attention.head_count") : key_size_of(b);
  const float stated = b.follows_llama_cpp() ? 0 : b.get("attention.scale", 0.0f);
  return stated != 0 ? stated : 1 / std::sqrt(static_cast<float>(size));
}

/// `attention(layer, qkv)` returns the heads' results.
Value gemma_decoder(Builder b, const NormStyle& norm, auto attention) {
  Value x = embed_tokens(b);
  x = ImageRows(b).among(x * std::sqrt(static_cast<float>(x.width)));
  for (const Builder layer : b.layers()) {
    const Value heads = attention(layer, project_qkv(layer, norm(layer, "attn_norm", x)));
    x = x + norm(layer, "post_attention_norm", attention_output(layer, heads));
    x = x + norm(layer, "post_ffw_norm", gated_ffn(layer, norm(layer, "ffn_norm", x), Activation::Gelu));
  }
  return norm(b, "output_norm", x);
}

Value describe_gemma2(Builder b) {
  const Windows windows{.size = b.size("attention.sliding_window", 4096), .usual_period = 2};
  const RopeStyle global = rope_style(b, RopeLayout::Halves);
  const RopeStyle local = local_rope(b, global, trained_rope_base(b));
  const float scale = gemma_score_scale(b, 46);
  const float score_cap = b.get("attn_logit_softcapping", 50.0f);

  const Value x = gemma_decoder(b, rms_norm(b), [&](Builder layer, const Qkv& qkv) {
    return attend(qkv.rotated(windows.is_local(layer) ? local : global),
                  {scale, windows.mask(layer), score_cap});
  });
  return cap_logits(b, head(b, x, Presence::Never), 30);
}

Value describe_gemma3(Builder b) {
  const NormStyle norm = rms_norm(b);
  const Windows windows{.size = b.count("attention.sliding_window"), .usual_period = 6};
  const RopeStyle global = rope_style(b, RopeLayout::Halves);
  const RopeStyle local = local_rope(b, global, 10000).unscaled();
  const float scale = gemma_score_scale(b, 62);
  b.see_images_whole();

  const Value x = gemma_decoder(b, norm, [&](Builder layer, const Qkv& qkv) {
    return attend(qkv.normed(norm).rotated(windows.is_local(layer) ? local : global),
                  {scale, windows.mask(layer)});
  });
  return cap_logits(b, head(b, x), 0);
}

void map_gemma(Mapping& m, int layers_of_27b, int period) {
  m.alias("hidden_act", "hidden_activation");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.map_windows(period);
  m.expect_activation("gelu_pytorch_tanh");
  m.expect("use_bidirectional_attention", false);
  const int scalar = m["query_pre_attn_scalar"] ? m["query_pre_attn_scalar"].positive() : 256;
  if (scalar != (m.layers() == layers_of_27b ? m.width() / m.heads() : m.head_size()))
    m.set_real("attention.scale", 1 / std::sqrt(scalar));
  m.map_post_norms();
  m.add_one_to_norms();
}

void map_gemma2(Mapping& m) {
  map_gemma(m, 46, 2);
  m.set_real("attn_logit_softcapping", m["attn_logit_softcapping"]);
  m.set_real("final_logit_softcapping", m["final_logit_softcapping"]);
}

void map_gemma3(Mapping& m) {
  m.assume(R"({"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
               "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
               "sliding_window": 4096, "sliding_window_pattern": 6,
               "rope_theta": 1e6, "rope_local_base_freq": 1e4})");
  map_gemma(m, 62, m["sliding_window_pattern"].positive());
  m.set_real("rope.freq_base_swa", m.local_rope_base());
  if (const Field cap = m["final_logit_softcapping"]) m.set_real("final_logit_softcapping", cap);
  if (const Field cap = m["attn_logit_softcapping"]) cap.refuse();
  m.drop("vision_tower");
  m.drop("multi_modal_projector");
}

}  // namespace

extern const Architecture gemma2{"gemma2", describe_gemma2, {map_gemma2, {"Gemma2ForCausalLM"}}};
extern const Architecture gemma3{
    "gemma3", describe_gemma3, {map_gemma3, {"Gemma3ForCausalLM", "Gemma3ForConditionalGeneration"}}};

}  // namespace norma::models
