#include "blocks/feed_forward.h"

#include "base/error.h"

namespace norma::blocks {
namespace {

Value expert_linear(Builder layer, std::string_view name, Value x, Value choices, int inputs, int outputs) {
  const int experts = layer.size("expert_count");
  plan::ExpertMatMul op{.weight = layer.matrix(fmt::format("{}.weight", name), inputs, outputs, experts),
                        .scales = layer.floats_if_present(fmt::format("{}.scale", name), {experts})};
  return expert_matmul(std::move(op), x, choices).named(layer.full_name(name));
}

}  // namespace

Value gated_ffn(Builder layer, Value x, Activation activation, Presence bias) {
  const int width = layer.size("feed_forward_length");
  const Value gate = linear(layer, "ffn_gate", x, width, bias);
  const Value up = linear(layer, "ffn_up", x, width, bias);
  return linear(layer, "ffn_down", glu(activation, gate, up), x.width, bias);
}

Value choose_experts(Builder layer, Value x, plan::Route route) {
  const Value logits = linear(layer, "ffn_gate_inp", x, layer.size("expert_count"));
  return plan::route(std::move(route), logits).named(layer.full_name("ffn_choices"));
}

Value gated_experts(Builder layer, Value x, Value choices, Activation activation, int width) {
  const Value gate = expert_linear(layer, "ffn_gate_exps", x, choices, x.width, width);
  const Value up = expert_linear(layer, "ffn_up_exps", x, choices, x.width, width);
  const Value down =
      expert_linear(layer, "ffn_down_exps", glu(activation, gate, up), choices, width, x.width);
  return mix_experts(down, choices).named(layer.full_name("ffn_experts"));
}

}  // namespace norma::blocks
