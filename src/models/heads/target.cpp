#include "models/heads/target.h"

#include <algorithm>

#include "base/error.h"

namespace norma::models {
namespace {

/// The nearest such op on the way back from a value, through each node's first input.
template <class Op>
plan::NodeId nearest_before(const plan::Plan& model, plan::NodeId id) {
  while (!std::holds_alternative<Op>(model.nodes[id].op)) {
    if (model.nodes[id].inputs.empty()) fail("the model does not end in a norm and a product for its logits");
    id = model.nodes[id].inputs[0];
  }
  return id;
}

plan::Embed token_lookup_of(const plan::Plan& model) {
  if (is_encoder(model) || is_encoder_decoder(model))
    fail("the model has an encoder, and a draft head needs a plain decoder");
  for (const plan::Node& node : model.nodes) {
    const auto* lookup = std::get_if<plan::Embed>(&node.op);
    if (lookup != nullptr && lookup->index == plan::Embed::Index::Token) return *lookup;
  }
  fail("the model has no table of its tokens' embeddings");
}

}  // namespace

Target::Target(const plan::Plan& model)
    : plan_(model),
      embedding_(token_lookup_of(model)),
      output_(nearest_before<plan::MatMul>(model, model.outputs.front().node)) {
  for (const plan::Node& node : model.nodes) layers_ = std::max(layers_, node.layer.value_or(-1) + 1);
}

void Target::expect_width(plan::Builder head, std::string_view key) const {
  if (const int stated = head.size(key); stated != width())
    fail("the draft head is for a model of width {}, but this model's is {}", stated, width());
}

void Target::expect_architecture(std::string_view name) const {
  if (architecture() != name)
    fail("the draft head is for architecture '{}', but this model's is '{}'", name, architecture());
}

plan::NodeId Target::layer_input(int layer) const {
  if (layer < 0 || layer > layers_)
    fail("the draft head reads the input of layer {}, but this model has {} layers", layer, layers_);
  const plan::NodeId end = nearest_before<plan::Normalize>(plan_, output_);
  plan::NodeId start = 0;
  while (start < end && plan_.nodes[start].layer < layer) ++start;

  // A layer may read other early values too, such as the embedding. The stream is the latest.
  plan::NodeId stream = -1;
  for (plan::NodeId id = start; id <= end; ++id) {
    for (const plan::NodeId input : plan_.nodes[id].inputs) {
      if (input < start && plan_.nodes[input].width == width()) stream = std::max(stream, input);
    }
  }
  if (stream < 0) fail("the draft head reads the input of layer {}, but no single stream enters that", layer);
  return stream;
}

std::vector<plan::NodeId> Target::layer_inputs(std::vector<int> ids) const {
  constexpr size_t most = 64;
  if (ids.empty() || ids.size() > most) {
    fail("the draft head reads {} layers; the limit is 1 to {}", ids.size(), most);
  }
  for (int& id : ids) id = layer_input(id);
  return ids;
}

HeadInputs Target::feed(plan::Builder head, std::vector<plan::NodeId> taps, int state_width) {
  taps_ = std::move(taps);
  int features = 0;
  for (const plan::NodeId tap : taps_) features += plan_.nodes[tap].width;
  return {head.input("features", features), head.input("state", state_width), head.input("is_guess", 1)};
}

plan::Value Target::models_embedding(plan::Builder head) const {
  return embed(head, embedding_).named("token_embd");
}

plan::Value Target::embedding(plan::Builder head) const {
  if (head.has("token_embd.weight")) return blocks::embed_tokens(head);
  expect_width(head, "embedding_length");
  return models_embedding(head);
}

plan::Value Target::logits(plan::Builder head, plan::Value x, std::vector<int>& tokens) const {
  if (const gguf::Tensor* list = head.file().find("d2t")) {
    if (list->elements() > plan_.vocabulary_size)
      fail("the draft head lists {} tokens, but this model has {}", list->elements(), plan_.vocabulary_size);
    tokens = head.indices("d2t", {list->elements()}, plan_.vocabulary_size);
    return blocks::linear(head, "output", x, static_cast<int>(tokens.size()));
  }
  if (head.has("output.weight")) return blocks::linear(head, "output", x, plan_.vocabulary_size);
  expect_width(head, "embedding_length");
  return matmul(std::get<plan::MatMul>(plan_.nodes[output_].op), x).named("output");
}

}  // namespace norma::models
