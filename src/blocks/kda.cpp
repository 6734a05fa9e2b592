#include "blocks/kda.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "blocks/attention.h"
#include "blocks/convolution.h"

namespace norma::blocks {
namespace {

Heads kda_heads(Builder layer) {
  const int count = layer.root().size("attention.head_count");
  const int size = layer.size("kda.head_dim");
  return Heads{count, count, size, size}.checked();
}

plan::CausalConv bind_qkv_convolution(Builder layer) {
  const int taps = layer.size("ssm.conv_kernel");
  plan::Floats by_channel;
  for (const auto* name : {"ssm_conv1d_q.weight", "ssm_conv1d_k.weight", "ssm_conv1d_v.weight"}) {
    const plan::Floats part = layer.floats(name, {taps, 1, kda_width(layer)});
    by_channel.insert(by_channel.end(), part.begin(), part.end());
  }
  return {taps, transpose(by_channel, taps)};
}

}  // namespace

int kda_width(Builder layer) {
  const Heads heads = kda_heads(layer);
  return heads.count * heads.key_size;
}

Value kda_forget_gate(Builder layer, std::string_view name, Value x) {
  plan::MatMul projection = bind_linear(layer, name, x.width, kda_width(layer), Presence::Never);
  projection.bias = layer.floats("ssm_dt.bias", {kda_width(layer)});
  return matmul(std::move(projection), x).named(layer, name);
}

float kda_lower_bound(Builder b) {
  constexpr std::string_view key = "kda.gate_lower_bound";
  const float bound = b.get(key, -INFINITY);
  if (!(bound < 0)) fail("key '{}' is {}, but must be below 0", b.full_key(key), bound);
  return std::isinf(bound) ? 0 : bound;
}

Value kda(Builder layer, Value x, const NormStyle& norm, KdaGates gates) {
  using plan::Activation;
  const Heads heads = kda_heads(layer);
  layer.unapplied_by_llama_cpp({"attn_q.bias", "attn_k.bias", "attn_v.bias", "attn_q.scale", "attn_k.scale",
                                "attn_v.scale", "attn_qkv.scale", "ssm_beta.scale", "attn_output.scale"});
  const auto project = [&](std::string_view name) { return linear(layer, name, x, kda_width(layer)); };
  const Value qkv = layer.has("attn_qkv.weight")
                        ? linear(layer, "attn_qkv", x, 3 * kda_width(layer))
                        : plan::concat({project("attn_q"), project("attn_k"), project("attn_v")});
  const Value mixed = causal_conv(bind_qkv_convolution(layer), qkv).named(layer, "ssm_conv1d");
  const Value beta = linear(layer, "ssm_beta", x, heads.count);

  const plan::GatedDelta rule{
      .key_heads = heads.count,
      .value_heads = heads.count,
      .head_size = heads.key_size,
      .epsilon = layer.follows_llama_cpp() && !gates.llama_cpp_has_epsilon ? norm.epsilon : 1e-6f,
      .decay = std::move(gates.decay),
      .decays_by_row = true,
      .lower_bound = gates.lower_bound};
  const Value recalled =
      gated_delta(rule, activate(Activation::Silu, mixed), gates.forget, beta).named(layer, "ssm");
  const Value normed = norm.per_head(layer, "ssm_norm", recalled, heads.key_size);
  return attention_output(layer, glu(Activation::Sigmoid, gates.output, normed));
}

}  // namespace norma::blocks
