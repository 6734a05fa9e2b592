#include "blocks/deepseek_ffn.h"

#include <limits>

#include "base/error.h"
#include "blocks/feed_forward.h"

namespace norma::blocks {

Value deepseek_ffn(Builder layer, Value x, plan::Route::Score usual_score) {
  if (layer.index() < layer.count("leading_dense_block_count")) return gated_ffn(layer, x, Activation::Silu);

  plan::Route route = top_experts(layer);
  route.score = expert_score(layer, usual_score);
  route.renormalise = layer.get("expert_weights_norm", false);
  if (const float scale = layer.get("expert_weights_scale", 0.0f); scale != 0) route.scale = scale;
  route.selection_bias = layer.floats_if_present("exp_probs_b.bias", {layer.size("expert_count")});

  const int width = layer.size("expert_feed_forward_length");
  const int shared = layer.size("expert_shared_count");
  if (shared > std::numeric_limits<int>::max() / width) fail("{} shared experts are too many", shared);
  const Value routed = routed_ffn(layer, x, std::move(route), width);
  return routed + shared_expert(layer, x, shared * width);
}

}  // namespace norma::blocks
