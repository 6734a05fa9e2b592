#include "blocks/layer_inputs.h"

#include <cmath>
#include <limits>

#include "base/error.h"

namespace norma::blocks {

Value layer_inputs(Builder b, Value embedding, int size, const NormStyle& norm) {
  const auto root_of = [](int count) { return std::sqrt(static_cast<float>(count)); };
  const int layers = b.size("block_count");
  if (size > std::numeric_limits<int>::max() / layers) fail("{} inputs for each layer are too many", size);
  const plan::Matrix table = b.matrix("per_layer_token_embd.weight", size * layers, b.vocabulary_size());
  const Value looked_up = embed(b, {table}).named("per_layer_token_embd") * root_of(size);
  const Value projected =
      linear(b, "per_layer_model_proj", embedding, size * layers) * (1 / root_of(embedding.width));
  return (looked_up + norm.per_head(b, "per_layer_proj_norm", projected, size)) * (1 / root_of(2));
}

Value gated_layer_input(Builder layer, Value inputs, Value x, const NormStyle& norm) {
  const int size = inputs.width / layer.root().size("block_count");
  const Value gate = linear(layer, "inp_gate", x, size);
  const Value gated = glu(plan::Activation::Gelu, gate, slice(inputs, layer.index() * size, size));
  return norm(layer, "post_norm", linear(layer, "proj", gated, x.width));
}

}  // namespace norma::blocks
