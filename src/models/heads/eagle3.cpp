// EAGLE-3 (Li et al., 2025). One Llama layer reads the next token's embedding beside a fusion of a low, a
// middle and a high layer of the model. Further ahead, its own last result stands in for that fusion.

#include "base/error.h"
#include "blocks/attention.h"
#include "blocks/feed_forward.h"
#include "models/heads/design.h"

namespace norma::models {
namespace {

using namespace blocks;

Value describe_eagle3(Builder b, Target& model, DraftHead& head) {
  if (b.size("block_count") != 1) fail("EAGLE-3 has one layer, but this head has {}", b.size("block_count"));
  model.expect_width(b, "target_hidden_size");
  const int width = b.size("embedding_length");
  const int depth = model.layers();
  const auto layers = b.get<std::vector<int>>("target_layers", {2, depth / 2, depth - 3});
  const HeadInputs in = model.feed(b, model.layer_inputs(layers), width);
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = with_divisors(b, rope_style(b, RopeLayout::Adjacent));

  // Either the features or the state are zeros.
  const Value features =
      b.get("norm_before_fc", false) ? norm(b, "enc.output_norm", in.features) : in.features;
  const Value fused = linear(b, "fc", features, width) + in.state;

  const Builder layer = b.layer(0);
  const Value embedding = norm(layer, "attn_norm", model.embedding(b));
  const Value normed = norm(layer, "attn_norm_2", fused);
  const Qkv qkv = project_qkv(layer, plan::concat({embedding, normed})).rotated(rope);
  Value x = (b.get("norm_before_residual", false) ? normed : fused) + attention_output(layer, attend(qkv));
  x = x + swiglu_ffn(layer, norm(layer, "ffn_norm", x));
  b.output("state", x);
  return model.logits(b, norm(b, "output_norm", x), head.tokens);
}

void map_eagle3(Mapping& m) {
  const Field& config = m.whole_config();
  m.find_settings_in("transformer_layer_config");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.expect("num_hidden_layers", 1);
  m.set_count("target_hidden_size", config["target_hidden_size"].otherwise(m["hidden_size"]));
  m.set("norm_before_residual", config["norm_before_residual"].get(false));
  m.set("norm_before_fc", config["norm_before_fc"].get(false));
  constexpr std::string_view setting = "eagle_aux_hidden_state_layer_ids";
  std::vector<int> layers;
  for (const Field& id : config[setting].otherwise(config["eagle_config"][setting]).elements())
    layers.push_back(id.get<int>());
  if (!layers.empty()) m.set("target_layers", layers);

  m.lone_layer("midlayer");
  m.pair_adjacent();
  m.tensor("fc", "fc");
  m.tensor("input_norm", "enc.output_norm");
  m.tensor("hidden_norm", "attn_norm_2");
  m.map_draft_tokens();
}

}  // namespace

extern const HeadDesign eagle3_design{"eagle3",
                                      "EAGLE-3",
                                      DraftHead::Kind::Chained,
                                      describe_eagle3,
                                      {map_eagle3,
                                       {"Eagle3DraftModel", "Eagle3LlamaForCausalLM", "Eagle3Speculator",
                                        "LlamaForCausalLMEagle3", "LlamaForCausalLM/draft"}}};

}  // namespace norma::models
