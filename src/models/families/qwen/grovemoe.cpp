// GroveMoE. It is Qwen3's mixture, in which each group of experts shares a small adjugate expert that runs
// beside whichever of them is chosen.

#include "base/error.h"
#include "blocks/arithmetic.h"
#include "blocks/attention.h"
#include "blocks/shared_experts.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

/// The number of each chosen expert's group.
Value grove_groups(Builder layer, Value choices) {
  const int size = layer.size("experts_per_group");
  plan::Floats groups(layer.size("expert_count"));
  if (groups.size() % size != 0) fail("{} experts do not divide into groups of {}", groups.size(), size);
  for (int expert = 0; float& group : groups) {
    const int number = expert++ / size;
    group = static_cast<float>(number);
  }
  return pick(constant(layer, std::move(groups)), chosen_experts(choices));
}

Value grove_adjugates(Builder layer, Value x, Value groups, Value weights) {
  const Value choices = plan::concat({groups, weights});
  const int count = layer.size("expert_count") / layer.size("experts_per_group");
  const int stated = layer.count("expert_chunk_feed_forward_length");
  const int width = stated > 0 ? stated : key_size_of(layer);
  const auto project = [&](std::string_view name, Value input, int inputs, int outputs) {
    const plan::Matrix matrices = layer.matrix(fmt::format("{}.weight", name), inputs, outputs, count);
    return expert_matmul({matrices}, input, choices).named(layer, name);
  };
  const Value gate = project("ffn_gate_chexps", x, x.width, width);
  const Value up = project("ffn_up_chexps", x, x.width, width);
  const Value down = project("ffn_down_chexps", glu(Activation::Silu, gate, up), width, x.width);
  return mix_experts(down, choices) * layer.get<float>("expert_group_scale");
}

Value grove_ffn(Builder layer, Value x) {
  const Value choices = choose_experts(layer, x, renormalised_top_experts(layer));
  const Value routed =
      gated_experts(layer, x, choices, Activation::Silu, layer.size("expert_feed_forward_length"));
  const Value groups = grove_groups(layer, choices);
  if (!layer.follows_llama_cpp()) return routed + grove_adjugates(layer, x, groups, chosen_weights(choices));

  // llama.cpp feeds them the experts' result, and weighs group g by the score of expert g.
  const Value scores = pick(softmax(input_of(choices, 0)), groups);
  const Value weights = scale_parts(scores, power(at_least(sum_parts(scores), 0x1p-14f), -1));
  return routed + grove_adjugates(layer, routed, groups, weights);
}

Value describe_grovemoe(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = rope_style(b, RopeLayout::Halves);

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    const Qkv qkv = project_qkv(layer, norm(layer, "attn_norm", x)).normed(norm).rotated(rope);
    x = x + attention_output(layer, attend(qkv));
    x = x + grove_ffn(layer, norm(layer, "ffn_norm", x));
  }
  return head(b, norm(b, "output_norm", x));
}

}  // namespace

extern const Architecture grovemoe{"grovemoe", describe_grovemoe};

}  // namespace norma::models
