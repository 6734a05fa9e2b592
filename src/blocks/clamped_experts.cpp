#include "blocks/clamped_experts.h"

#include "base/error.h"
#include "blocks/custom_glu.h"

namespace norma::blocks {
namespace {

float stated_swiglu_limit(Builder layer, std::string_view key, float usual) {
  return layer.has_key(key) ? real_of_layer(layer, layer.full_key(key)) : usual;
}

CustomGlu swiglu_under(float limit) {
  return [limit](Value gate, Value up) { return clamped_swiglu(gate, up, limit); };
}

Value clamped_dense(Builder layer, Value x, int width, std::string_view suffix) {
  const float limit =
      stated_swiglu_limit(layer, "swiglu_clamp_shexp", stated_swiglu_limit(layer, "swiglu_clamp_exp", 0));
  return custom_ffn(layer, x, swiglu_under(limit), width, suffix);
}

}  // namespace

Value clamped_experts(Builder layer, Value x, Value choices) {
  return custom_experts(layer, x, choices, swiglu_under(stated_swiglu_limit(layer, "swiglu_clamp_exp", 0)));
}

Value clamped_shared_experts(Builder layer, Value x) {
  return clamped_dense(layer, x, counted_shared_width(layer), "_shexp");
}

Value clamped_ffn(Builder layer, Value x) {
  return clamped_dense(layer, x, layer.size("feed_forward_length"), "");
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
