// Gemma 4's assistant: a few narrow Gemma layers that have only queries. They attend to the keys and values
// of the model's last local layer and its last global one, and every guess is made from the same position.
// The publisher can spare most logits by choosing clusters of tokens. Here all are computed.

#include <cmath>

#include "base/error.h"
#include "blocks/arithmetic.h"
#include "models/families/gemma/gemma4.h"
#include "models/heads/design.h"

namespace norma::models {
namespace {

using namespace blocks;

/// The cache that the model's last attention with such a mask reads.
template <class Mask>
const plan::Node& assistant_source(const plan::Plan& model) {
  for (auto node = model.nodes.rbegin(); node != model.nodes.rend(); ++node) {
    const auto* attention = std::get_if<plan::Attention>(&node->op);
    if (attention != nullptr && std::holds_alternative<Mask>(attention->mask)) return model.input(*node, 1);
  }
  fail("the draft head reads a local and a global layer, but this model does not have both");
}

/// A copy of that cache, whose keys and values are among the features from column `first` on.
Value assistant_cache(const plan::Node& source, Value features, int first) {
  const auto& cache = std::get<plan::StoreKv>(source.op);
  const Value keys = slice(features, first, cache.heads * cache.key_size);
  const Value values = slice(features, first + keys.width, cache.heads * cache.value_size);
  return store_kv(keys, values, cache.heads).named(source.name);
}

/// A row at position p stands for the token at p + 1, and the last key is p. The publisher shows the keys
/// that are at most a window before the last key, and llama.cpp those that are less than one before the
/// token.
plan::Window assistant_window(Builder b) {
  return {b.size("attention.sliding_window") + (b.follows_llama_cpp() ? -1 : 1)};
}

Value assistant_attention(Builder layer, Value x, Value cache) {
  const int size = gemma4_heads(layer).key_size;
  if (const int models = std::get<plan::StoreKv>(op_of(cache)).key_size; size != models)
    fail("the draft head's layer {} is for keys of size {}, but this model's have {}", layer.index(), size,
         models);
  RopeStyle rope = gemma4_rope(layer);
  rope.delay = -1;
  const plan::Mask mask = gemma4_is_local(layer) ? plan::Mask{assistant_window(layer)} : plan::Causal{};
  return attend_to_cache(layer, gemma4_queries(layer, x, rope), cache, {.scale = 1, .mask = mask});
}

Value describe_gemma4_assistant(Builder b, Target& model, DraftHead& /*head*/) {
  model.expect_architecture("gemma4");
  model.expect_width(b, "embedding_length_out");
  b.ignore("masked_embd_");
  const int width = model.width();
  const plan::Node& local = assistant_source<plan::Window>(model.plan());
  const plan::Node& global = assistant_source<plan::Causal>(model.plan());
  const HeadInputs in = model.feed(
      b, {model.hidden(), local.inputs[0], local.inputs[1], global.inputs[0], global.inputs[1]}, width);
  const int local_columns = model.plan().input(local, 0).width + model.plan().input(local, 1).width;
  const Value local_cache = assistant_cache(local, in.features, width);
  const Value global_cache = assistant_cache(global, in.features, width + local_columns);
  const NormStyle norm = rms_norm(b);

  const Value embedding = model.models_embedding(b) * std::sqrt(static_cast<float>(width));
  const Value is_models = plus(b, in.is_guess * -1, 1);
  const Value hidden = scale_parts(slice(in.features, 0, width), is_models) + in.state;
  Value x = linear(b, "nextn.pre_projection", plan::concat({embedding, hidden}), b.size("embedding_length"));
  for (const Builder layer : b.layers()) {
    const Value cache = gemma4_is_local(layer) ? local_cache : global_cache;
    x = gemma4_after_attention(layer, x, assistant_attention(layer, norm(layer, "attn_norm", x), cache));
  }
  x = norm(b, "output_norm", x);
  b.output("state", linear(b, "nextn.post_projection", x, width));
  return linear(b, b.has("output.weight") ? "output" : "token_embd", x, b.vocabulary_size()).named("output");
}

void map_gemma4_assistant(Mapping& m) {
  map_gemma4(m);
  m.set_count("embedding_length_out", m.whole_config()["backbone_hidden_size"]);
  m.set_count("attention.shared_kv_layers", m.layers());
  m.set_count("nextn_predict_layers", m.layers());
  m.tensor("pre_projection", "nextn.pre_projection");
  m.tensor("post_projection", "nextn.post_projection");
  m.drop("masked_embedding");
}

}  // namespace

extern const HeadDesign gemma4_assistant_design{
    "gemma4-assistant",
    "Gemma 4 assistant",
    DraftHead::Kind::InPlace,
    describe_gemma4_assistant,
    {map_gemma4_assistant, {"Gemma4AssistantForCausalLM", "Gemma4UnifiedAssistantForCausalLM"}}};

}  // namespace norma::models
