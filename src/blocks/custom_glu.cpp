#include "blocks/custom_glu.h"

#include <fmt/core.h>

namespace norma::blocks {

Value custom_ffn(Builder layer, Value x, const CustomGlu& join, int width, std::string_view suffix) {
  const Value gate = linear(layer, fmt::format("ffn_gate{}", suffix), x, width);
  const Value up = linear(layer, fmt::format("ffn_up{}", suffix), x, width);
  return linear(layer, fmt::format("ffn_down{}", suffix), join(gate, up), x.width);
}

Value custom_experts(Builder layer, Value x, Value choices, const CustomGlu& join) {
  const auto [gate, up] = experts_gate_and_up(layer, x, choices, layer.size("expert_feed_forward_length"));
  const Value down = experts_down(layer, join(gate, up), choices, x.width);
  return mix_experts(down, choices).named(layer, "ffn_experts");
}

}  // namespace norma::blocks
