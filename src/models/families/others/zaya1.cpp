// ZAYA1: compressed convolutional attention, a router that is an MLP and may skip its layer, and learned
// scales on both sides of each residual sum.

#include <optional>
#include <utility>

#include "base/error.h"
#include "blocks/attention.h"
#include "blocks/convolution.h"
#include "blocks/feed_forward.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

/// Two convolutions of two taps. The first is of each channel, and the second mixes those of a head. Only
/// the first's input is padded, so the second sees its bias before the first token.
Value zaya1_convolutions(Builder layer, Value x, int head_size) {
  constexpr int taps = 2;
  if (layer.size("ssm.conv_kernel") != taps)
    fail("key '{}' must be {}", layer.full_key("ssm.conv_kernel"), taps);
  const int heads = x.width / head_size;
  const Value bias = parameter(layer, "ssm_conv1d.bias", x.width);
  const Value mixed = convolve(layer, "ssm_conv1d", x, taps);

  const plan::Matrix both = layer.exact_matrices("cca_conv_grp.weight", {head_size, head_size, heads, taps});
  const auto tap = [&](int index, Value input) {
    plan::Matrix weight = both;
    weight.count = heads;
    weight.data = both.row(0, index * heads);
    return head_matmul(layer, weight, input + bias);
  };
  return tap(0, previous(mixed)) + tap(1, mixed) + parameter(layer, "cca_conv_grp.bias", x.width);
}

Value zaya1_attention(Builder layer, Value x, const RopeStyle& rope) {
  const Qkv raw = project_qkv(layer, x);
  const auto [heads, kv_heads, size, value_size] = raw.heads;
  const int sharing = heads / kv_heads;
  const Value mixed = zaya1_convolutions(layer, plan::concat({raw.q, raw.k}), size);

  // Each query keeps its mean with its key, and each key the mean of those.
  const Value means = (raw.q + repeat(raw.k, sharing, kv_heads)) * 0.5f;
  Value sums = slice(means, 0, size, kv_heads);
  for (int i = 1; i < sharing; ++i) sums = sums + slice(means, i * size, size, kv_heads);
  const NormStyle unit = NormStyle{NormStyle::Function::Rms, 1e-12f / static_cast<float>(size)}.weightless();
  const Value q = unit.per_head(layer, "attn_q_norm", slice(mixed, 0, raw.q.width) + means, size);
  const Value k = unit.per_head(
      layer, "attn_k_norm",
      slice(mixed, raw.q.width, raw.k.width) + sums * (1.0f / static_cast<float>(sharing)), size);

  // Half of the values are the previous token's.
  const int half = raw.v.width / 2;
  const Value v = plan::concat({slice(raw.v, 0, half), previous(slice(raw.v, half, half))});
  const Qkv qkv{layer, raw.heads, q, scale_parts(k, parameter(layer, "cca_temp.weight", kv_heads)), v};
  return attention_output(layer, attend(qkv.rotated(rope)));
}

/// `router` carries the router's first projection from layer to layer.
Value zaya1_experts(Builder layer, Value x, const NormStyle& norm, std::optional<Value>& router) {
  const int width = layer.size("router_hidden_size");
  const Value own = linear(layer, "ffn_gate_inp", x, width, Presence::Required);
  if (!router)
    layer.floats_if_present("ffn_router_eda.weight", {width});  // The first layer has no use for it.
  router = router ? own + *router * parameter(layer, "ffn_router_eda.weight", width) : own;
  Value h = norm(layer, "ffn_router_norm", *router);
  for (const auto* name : {"ffn_router_fc1", "ffn_router_fc2"})
    h = activate(Activation::GeluErf, linear(layer, name, h, width, Presence::Required));

  // One more choice than there are experts stands for none. It runs the last expert, with a weight of 0.
  const int experts = layer.size("expert_count");
  plan::Route best = top_experts(layer);
  if (best.used != 1) fail("key '{}' must be 1", layer.full_key("expert_used_count"));
  best.selection_bias = layer.floats("exp_probs_b.bias", {experts + 1});
  const Value choice =
      route(std::move(best), linear(layer, "ffn_router_out", h, experts + 1)).named(layer, "ffn_choices");
  const auto last = static_cast<float>(experts - 1);
  const Value index = slice(choice, 0, 1);
  const Value runs = clamp(constant(layer, {last + 1}) + index * -1, 0, 1);
  const Value choices = plan::concat({clamp(index, 0, last), slice(choice, 1, 1) * runs});
  return gated_experts(layer, x, choices, Activation::Silu, layer.size("expert_feed_forward_length"));
}

Value zaya1_sum(Builder layer, std::string_view kind, Value x, Value branch) {
  const auto weights = [&](std::string_view name) {
    return parameter(layer, fmt::format("{}_{}", kind, name), x.width);
  };
  return x * weights("resid_scale.weight") + weights("resid_scale.bias") +
         branch * weights("res_scale_hs.weight");
}

Value describe_zaya1(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = rope_style(b, RopeLayout::Halves);
  std::optional<Value> router;

  Value x = embed_tokens(b);
  x = (x + parameter(b, "res_scale_in.bias", x.width)) * parameter(b, "res_scale_in.weight", x.width);
  for (const Builder layer : b.layers()) {
    x = zaya1_sum(layer, "attn", x, zaya1_attention(layer, norm(layer, "attn_norm", x), rope));
    x = zaya1_sum(layer, "ffn", x, zaya1_experts(layer, norm(layer, "ffn_norm", x), norm, router));
  }
  return head(b, norm(b, "output_norm", x));
}

void map_zaya1_attention(Mapping& m) {
  m.expect("attention_bias", false);
  m.expect("cca_time0", 2);
  m.expect("cca_time1", 2);
  m.set_count("ssm.conv_kernel", 2);
  m.tensor("self_attn.qkv_proj.q_proj", "attn_q");
  m.tensor("self_attn.qkv_proj.k_proj", "attn_k");
  m.stack_member("self_attn.qkv_proj.v_proj_current", "attn_v", 0, {});
  m.stack_member("self_attn.qkv_proj.v_proj_delayed", "attn_v", 1, {});
  m.merge_stack("attn_v.weight", Mapping::Merge::Rows);
  m.tensor("self_attn.qkv_proj.conv_qk_depthwise.weight", "ssm_conv1d.weight",
           [](const View& taps) { return taps.pick(1, 0); });
  m.tensor("self_attn.qkv_proj.conv_qk_depthwise.bias", "ssm_conv1d.bias");
  m.tensor("self_attn.qkv_proj.conv_qk_grouped.weight", "cca_conv_grp.weight",
           [size = m.head_size()](const View& taps) {  // The axis of the taps comes to the front.
             return taps.unfold(0, {-1, size}).swap_axes(2, 3).swap_axes(1, 2).swap_axes(0, 1);
           });
  m.tensor("self_attn.qkv_proj.conv_qk_grouped.bias", "cca_conv_grp.bias");
  m.tensor("self_attn.qk_norm.temp", "cca_temp.weight");
}

/// A checkpoint adds a bias to each side and then scales it. A file has one bias for the sum.
void map_zaya1_sum(Mapping& m, std::string_view module, std::string_view kind) {
  const auto from = [&](std::string_view part) { return fmt::format("{}_residual_scale.{}", module, part); };
  m.tensor(from("hidden_states_scale"), fmt::format("{}_res_scale_hs.weight", kind));
  m.tensor(from("residual_scale"), fmt::format("{}_resid_scale.weight", kind));
  const std::string bias = fmt::format("{}_resid_scale.bias", kind);
  for (int place = 0;
       const char* part : {"hidden_states_bias", "hidden_states_scale", "residual_bias", "residual_scale"})
    m.stack_member(from(part), bias, place++, {});
  m.merge_stack(bias, Mapping::Merge::SumOfProducts);
}

void map_zaya1(Mapping& m) {
  for (const Field& type : m["layer_types"].elements()) type.one_of({"hybrid"});
  if (!m["rope_parameters.hybrid"]) m["rope_parameters.hybrid"].refuse("it should state RoPE's settings");
  m.alias("rope_parameters", "rope_parameters.hybrid");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.map_experts();
  m.expect_activation("silu");
  m.expect("lm_head_bias", false);
  m.set_count("router_hidden_size", m["router_hidden_size"]);
  map_zaya1_attention(m);
  map_zaya1_sum(m, "post_attention", "attn");
  map_zaya1_sum(m, "post_mlp", "ffn");
  for (const auto& [from, to] : {std::pair{"input_hidden_states_scale", "res_scale_in.weight"},
                                 {"input_hidden_states_bias", "res_scale_in.bias"},
                                 {"mlp.gate.down_proj", "ffn_gate_inp"},
                                 {"mlp.gate.router_states_scale", "ffn_router_eda.weight"},
                                 {"mlp.gate.router_mlp.norm", "ffn_router_norm"},
                                 {"mlp.gate.router_mlp.fc1", "ffn_router_fc1"},
                                 {"mlp.gate.router_mlp.fc2", "ffn_router_fc2"},
                                 {"mlp.gate.router_mlp.out_proj", "ffn_router_out"},
                                 {"mlp.gate.balancing_biases", "exp_probs_b.bias"}})
    m.tensor(from, to);
  m.drop("diffusion_output_layer");  // These draft tokens.
  m.drop("diffusion_markov_head");
}

}  // namespace

extern const Architecture zaya1{"zaya1", describe_zaya1, {map_zaya1, {"ZayaForCausalLM"}}};

}  // namespace norma::models
