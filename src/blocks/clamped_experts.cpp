#include "blocks/clamped_experts.h"

#include "base/error.h"

namespace norma::blocks {
namespace {

float stated_swiglu_limit(Builder layer, std::string_view key, float usual) {
  return layer.has_key(key) ? real_of_layer(layer, layer.full_key(key)) : usual;
}

}  // namespace

Value clamped_experts(Builder layer, Value x, Value choices) {
  const auto [gate, up] = experts_gate_and_up(layer, x, choices, layer.size("expert_feed_forward_length"));
  const Value gated = clamped_swiglu(gate, up, stated_swiglu_limit(layer, "swiglu_clamp_exp", 0));
  return mix_experts(experts_down(layer, gated, choices, x.width), choices).named(layer, "ffn_experts");
}

Value clamped_shared_experts(Builder layer, Value x) {
  const int width = counted_shared_width(layer);
  const float limit =
      stated_swiglu_limit(layer, "swiglu_clamp_shexp", stated_swiglu_limit(layer, "swiglu_clamp_exp", 0));
  const Value gate = linear(layer, "ffn_gate_shexp", x, width);
  const Value up = linear(layer, "ffn_up_shexp", x, width);
  return linear(layer, "ffn_down_shexp", clamped_swiglu(gate, up, limit), x.width);
}

plan::Route root_of_softplus_routing(Builder layer) {
  if (const int function = layer.size("expert_gating_func"); function != 4)
    fail("key '{}' is {}; only 4 (root of softplus) is supported", layer.full_key("expert_gating_func"),
         function);
  plan::Route route = top_experts(layer);
  route.score = plan::Route::Score::RootOfSoftplus;
  route.renormalise = layer.get<bool>("expert_weights_norm");
  if (const auto scale = layer.get<float>("expert_weights_scale"); scale != 0) route.scale = scale;
  layer.ignore("exp_probs_b_vl.");  // It routes the tokens of images.
  return route;
}

}  // namespace norma::blocks
