// Mellum: Qwen3's mixture of experts, with an optional window whose layers are rotated without scaling.

#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "blocks/norm.h"
#include "blocks/window.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

Value mellum_ffn(Builder layer, Value x) {
  plan::Route route = top_experts(layer);
  route.score = expert_score(layer, plan::Route::Score::Softmax);
  route.renormalise = layer.get("expert_weights_norm", true);
  return routed_ffn(layer, x, route, layer.size("expert_feed_forward_length"));
}

Value mellum_layer(Builder layer, Value x) {
  const Builder b = layer.root();
  const NormStyle norm = rms_norm(b);
  const Windows windows{.size = b.count("attention.sliding_window"), .usual_period = 4};
  const RopeStyle global = rope_style(b, RopeLayout::Halves);
  RopeStyle local = local_rope(b, global, trained_rope_base(b)).unscaled();
  local.gain = 1;

  const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).normed(norm);
  const Value heads =
      attend(qkv.rotated(windows.is_local(layer) ? local : global), {.mask = windows.mask(layer)});
  x = x + attention_output(layer, heads);
  return x + mellum_ffn(layer, norm(layer, "ffn_norm", x));
}

Value describe_mellum(Builder b) {
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = mellum_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x), Presence::Required);
}

void map_mellum(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  if (m["sliding_window"]) m.map_windows(1);
  if (m.local_rope_base()) m.set_real("rope.freq_base_swa", m.local_rope_base());
  m.map_experts();
  m.set("expert_weights_norm", m["norm_topk_prob"].get(true));
  m.drop_extra_layers();
  m.drop("mtp");
  const std::vector<Field> types = m["mtp_layer_types"].elements();
  const bool is_global = !types.empty() && types[0].get<std::string_view>() == "full_attention";
  m.set_for_mtp("attention.sliding_window_pattern", is_global ? 0 : 1);
}

}  // namespace

extern const Architecture mellum{
    "mellum", describe_mellum, {map_mellum, {"MellumForCausalLM"}}, {mellum_layer}};

}  // namespace norma::models
