#include "blocks/linear.h"

#include "base/error.h"

namespace norma::blocks {
namespace {

bool is_read(Builder b, std::string_view tensor, Presence presence) {
  return presence == Presence::Required || (presence == Presence::Optional && b.has(tensor));
}

}  // namespace

plan::Floats floats(Builder b, std::string_view tensor, const gguf::Shape& shape, Presence presence) {
  return is_read(b, tensor, presence) ? b.floats(tensor, shape) : plan::Floats{};
}

float real_of_layer(Builder layer, std::string_view full_key) {
  if (!layer.metadata().is_array(full_key)) return layer.metadata().get<float>(full_key);
  const auto values = layer.metadata().get<plan::Floats>(full_key);
  if (layer.index() >= std::ssize(values))
    fail("key '{}' has no entry for layer {}", full_key, layer.index());
  return values[layer.index()];
}

plan::MatMul bind_linear(Builder b, std::string_view name, int inputs, int outputs, Presence bias) {
  const plan::Floats scale = b.scales().floats_if_present(fmt::format("{}.scale", name), {1});
  return {.weight = b.matrix(fmt::format("{}.weight", name), inputs, outputs),
          .scale = scale.empty() ? 1 : scale[0],
          .bias = floats(b, fmt::format("{}.bias", name), {outputs}, bias)};
}

plan::MatMul outputs_of(const plan::MatMul& whole, int first, int count) {
  plan::MatMul part{whole.weight.rows(first, count), whole.scale};
  if (!whole.bias.empty()) part.bias.assign(whole.bias.begin() + first, whole.bias.begin() + first + count);
  return part;
}

std::pair<plan::MatMul, plan::MatMul> bind_pair(Builder layer, std::string_view fused, int inputs,
                                                Projection first, Projection second) {
  if (!layer.has(fmt::format("{}.weight", fused))) {
    return {bind_linear(layer, first.name, inputs, first.outputs, Presence::Never),
            bind_linear(layer, second.name, inputs, second.outputs, Presence::Never)};
  }
  const plan::MatMul whole =
      bind_linear(layer, fused, inputs, first.outputs + second.outputs, Presence::Never);
  return {outputs_of(whole, 0, first.outputs), outputs_of(whole, first.outputs, second.outputs)};
}

Value linear(Builder b, std::string_view name, Value x, int outputs, Presence bias) {
  return matmul(bind_linear(b, name, x.width, outputs, bias), x).named(b, name);
}

Value embed_tokens(Builder b, std::string_view name) {
  const auto table =
      b.matrix(fmt::format("{}.weight", name), b.size("embedding_length"), b.vocabulary_size());
  return embed(b, {table}).named("token_embd");
}

Value embed_positions(Builder b) {
  const int positions = b.size("context_length");
  if (b.context() > positions) {
    fail("a context of {} is longer than the {} positions of tensor 'position_embd.weight'", b.context(),
         positions);
  }
  const auto table = b.matrix("position_embd.weight", b.size("embedding_length"), positions);
  return embed(b, {table, plan::Embed::Index::Position}).named("position_embd");
}

Value head(Builder b, Value x, Presence output, Presence bias) {
  b.output(plan::port::hidden, x);
  const auto* name = is_read(b, "output.weight", output) ? "output" : "token_embd";
  plan::MatMul projection = bind_linear(b, name, x.width, b.vocabulary_size(), Presence::Never);
  projection.bias = floats(b, "output.bias", {b.vocabulary_size()}, bias);
  return matmul(std::move(projection), x).named("output");
}

Value cap_logits(Builder b, Value logits, float usual_cap) {
  const float cap = b.get("final_logit_softcapping", usual_cap);
  return cap == 0 ? logits : soft_cap(logits, cap).named("output_capped");
}

}  // namespace norma::blocks
