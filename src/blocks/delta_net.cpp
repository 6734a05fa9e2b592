#include "blocks/delta_net.h"

#include <utility>

#include "base/error.h"
#include "blocks/convolution.h"

namespace norma::blocks {
namespace {

struct DeltaSizes {
  int head_size;
  int key_heads;
  int heads;

  int width() const { return heads * head_size; }
  int qkv_width() const { return 2 * key_heads * head_size + width(); }
};

DeltaSizes delta_sizes(Builder layer) {
  const int size = layer.size("ssm.state_size");
  const int key_heads = layer.size("ssm.group_count");
  const int heads = layer.size("ssm.time_step_rank");
  const int width = layer.size("ssm.inner_size");
  if (size > plan::max_recurrent_head || key_heads > heads || int64_t{heads} * size != width) {
    fail("a delta net of width {} cannot have {} heads and {} key heads of size {}", width, heads, key_heads,
         size);
  }
  return {size, key_heads, heads};
}

std::pair<Value, Value> qkv_and_gate(Builder layer, Value x, const DeltaSizes& sizes) {
  const auto [to_qkv, to_gate] = bind_pair(layer, "attn_qkv_gate", x.width, {"attn_qkv", sizes.qkv_width()},
                                           {"attn_gate", sizes.width()});
  return {matmul(to_qkv, x).named(layer, "attn_qkv"), matmul(to_gate, x).named(layer, "attn_gate")};
}

/// The same from "ssm_in", in which each key head's query and key are followed by its values and gates.
std::pair<Value, Value> grouped_qkv_and_gate(Builder layer, Value x, const DeltaSizes& sizes) {
  const int size = sizes.head_size;
  const int values = sizes.width() / sizes.key_heads;
  const Value all = linear(layer, "ssm_in", x, sizes.qkv_width() + sizes.width());
  const auto part = [&](int first, int count) { return slice(all, first, count, sizes.key_heads); };
  return {plan::concat({part(0, size), part(size, size), part(2 * size, values)}),
          part(2 * size + values, values)};
}

Value convolved(Builder layer, Value qkv) {
  return activate(plan::Activation::Silu, convolve(layer, "ssm_conv1d", qkv, layer.size("ssm.conv_kernel")));
}

struct DeltaInputs {
  Value qkv;
  Value alpha;
  Value beta;
  Value gate;
  plan::Activation gating;
  float epsilon;
};

Value gated_recall(Builder layer, const DeltaSizes& sizes, const DeltaInputs& in, const NormStyle& norm) {
  const auto [size, key_heads, heads] = sizes;
  const plan::GatedDelta rule{key_heads, heads, size, in.epsilon, layer.floats("ssm_a", {heads})};
  const Value recalled = gated_delta(rule, in.qkv, in.alpha, in.beta).named(layer, "ssm");
  const Value gated = glu(in.gating, in.gate, norm.per_head(layer, "ssm_norm", recalled, size));
  return linear(layer, "ssm_out", gated, layer.size("embedding_length"));
}

}  // namespace

float length_epsilon(Builder layer, const NormStyle& norm) {
  return layer.follows_llama_cpp() ? norm.epsilon : published_length_epsilon;
}

Value gated_delta_net(Builder layer, Value x, const NormStyle& norm, plan::Activation gating, float epsilon) {
  const DeltaSizes sizes = delta_sizes(layer);
  const auto [qkv, gate] = qkv_and_gate(layer, x, sizes);
  auto [to_beta, to_alpha] =
      bind_pair(layer, "ssm_beta_alpha", x.width, {"ssm_beta", sizes.heads}, {"ssm_alpha", sizes.heads});
  to_alpha.bias = layer.floats("ssm_dt.bias", {sizes.heads});
  const Value alpha = matmul(to_alpha, x).named(layer, "ssm_alpha");
  const Value beta = matmul(to_beta, x).named(layer, "ssm_beta");
  return gated_recall(layer, sizes, {convolved(layer, qkv), alpha, beta, gate, gating, epsilon}, norm);
}

Value delta_net(Builder layer, Value x, const NormStyle& norm) {
  return gated_delta_net(layer, x, norm, plan::Activation::Silu, length_epsilon(layer, norm));
}

Value grouped_delta_net(Builder layer, Value x, const NormStyle& norm) {
  const DeltaSizes sizes = delta_sizes(layer);
  const auto [size, key_heads, heads] = sizes;
  if (heads % key_heads != 0) fail("{} value heads cannot share {} key heads evenly", heads, key_heads);
  const int sharing = heads / key_heads;
  const bool is_apart = layer.has("attn_qkv.weight") || !layer.has("ssm_in.weight");
  if (is_apart && layer.follows_llama_cpp()) layer.ignore("ssm_in.");
  const auto [qkv, gate] = is_apart ? qkv_and_gate(layer, x, sizes) : grouped_qkv_and_gate(layer, x, sizes);

  const Value rates = linear(layer, "ssm_ba", x, 2 * heads);
  const Value beta = slice(rates, 0, sharing, key_heads);
  const Value alpha =
      slice(rates, sharing, sharing, key_heads) + constant(layer, layer.floats("ssm_dt.bias", {heads}));

  // Each value head gets a copy of its query and key.
  const Value mixed = convolved(layer, qkv);
  const Value qk = slice(mixed, 0, 2 * key_heads * size);
  const Value own_qkv =
      plan::concat({concat(std::vector(sharing, qk), 2 * key_heads), slice(mixed, qk.width, sizes.width())});
  return gated_recall(layer, {size, heads, heads},
                      {own_qkv, alpha, beta, gate, plan::Activation::Silu, length_epsilon(layer, norm)},
                      norm);
}

}  // namespace norma::blocks
