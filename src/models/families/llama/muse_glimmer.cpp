// Muse Glimmer: a norm on both sides of each branch, gated attention, and global layers that are not rotated.

#include <algorithm>

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/image_rows.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"
#include "models/families/llama/muse.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_muse_glimmer(Builder b) {
  const NormStyle norm = rms_norm(b);
  const NormStyle post_norm{NormStyle::Function::Rms, 1e-8f};
  const Windows windows{.size = b.size("attention.sliding_window"), .usual_period = 4};
  const RopeStyle rope = local_rope(b, rope_style(b, RopeLayout::Adjacent), trained_rope_base(b)).unscaled();

  Value x = norm.weightless()(b, "token_embd_norm", ImageRows(b).among(embed_tokens(b)));
  for (const Builder layer : b.layers()) {
    const Value h = norm(layer, "attn_norm", x);
    Qkv qkv = project_qkv(layer, h).normed(norm);
    if (windows.is_local(layer)) qkv = qkv.rotated(rope);
    const Value heads = gate_heads(layer, attend(qkv, {.mask = windows.mask(layer)}), h);
    x = x + post_norm(layer, "post_attention_norm", attention_output(layer, heads));
    x = x + post_norm(layer, "post_ffw_norm", gated_ffn(layer, norm(layer, "ffn_norm", x), Activation::Silu));
  }
  const Value logits = head(b, norm(b, "output_norm", x), Presence::Required);
  return cap_logits(b, logits * b.get<float>("logit_scale"), 30);
}

void map_muse_glimmer(Mapping& m) {
  m.alias("hidden_act", "hidden_activation");
  map_muse_decoder(m);
  m.expect("post_norm_eps", 1e-8);
}

}  // namespace

void map_muse_decoder(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.map_windows(4);
  m.set_real("logit_scale", m["output_multiplier"]);
  m.set_real("final_logit_softcapping", m["final_logit_softcapping"]);
  if (const Field type = m.rope_setting("rope_type"); type.get<std::string_view>("default") != "default") {
    type.refuse();
  }
  const std::vector<bool> local = m.local_layers(4);
  const std::vector<Field> bases = m["layer_rope_theta"].elements();
  for (size_t i = 0; i < std::min(local.size(), bases.size()); ++i) {
    if ((bases[i].get<double>() != 0) != local[i])
      bases[i].refuse("only the layers with a window are rotated");
  }

  m.pair_adjacent();
  m.map_post_norms();
  m.tensor("self_attn.gate_proj", "attn_gate");
  m.adjust("output_norm.weight", nullptr);
  m.add_one_to_norms();
  // Its norms of queries and keys have no weights, but the graph's do.
  const auto query_gain = static_cast<float>(m["qk_scale_factor"].get<double>());
  for (int i = 0; i < m.layers(); ++i) {
    m.add_table({fmt::format("blk.{}.attn_q_norm.weight", i), std::vector(m.head_size(), query_gain)});
    m.add_table({fmt::format("blk.{}.attn_k_norm.weight", i), std::vector(m.head_size(), 1.0f)});
  }
  for (const char* part : {"vision_tower", "vision_adapter", "vision_projection"}) m.drop(part);
}

extern const Architecture muse_glimmer{
    "muse-glimmer", describe_muse_glimmer, {map_muse_glimmer, {"MuseGlimmerForConditionalGeneration"}}};

}  // namespace norma::models
