#include "blocks/attention.h"

#include <cmath>

#include "base/error.h"

namespace norma::blocks {

Heads heads_of(Builder layer) {
  constexpr int max_head_values = 1 << 24;
  const int count = layer.size("attention.head_count");
  const int usual_size = layer.size("embedding_length") / layer.root().size("attention.head_count");
  const Heads heads{count, layer.size("attention.head_count_kv", count),
                    layer.size("attention.key_length", usual_size),
                    layer.size("attention.value_length", usual_size)};
  if (heads.kv_count > count || heads.key_size == 0 || heads.value_size == 0 ||
      int64_t{count} * (heads.key_size + heads.value_size) > max_head_values) {
    fail("{} heads and {} KV heads of size {} are not possible", count, heads.kv_count, heads.key_size);
  }
  return heads;
}

Qkv Qkv::clamped(float limit) const {
  if (!(limit > 0)) return *this;
  return {layer, heads, clamp(q, -limit, limit), clamp(k, -limit, limit), clamp(v, -limit, limit)};
}

Qkv Qkv::rotated(const RopeStyle& rope) const {
  return {layer, heads, rope(q, heads.key_size).named(layer.full_name("attn_q_rope")),
          rope(k, heads.key_size).named(layer.full_name("attn_k_rope")), v};
}

Qkv project_qkv(Builder layer, Value x, const Heads& heads) {
  const int q_width = heads.count * heads.key_size;
  const int k_width = heads.kv_count * heads.key_size;
  const int v_width = heads.kv_count * heads.value_size;
  std::optional<plan::MatMul> fused;
  if (layer.has("attn_qkv.weight")) {
    fused = bind_linear(layer, "attn_qkv", x.width, q_width + k_width + v_width, Presence::Optional);
  }
  const auto project = [&](std::string_view name, int first, int width) {
    if (!fused) return linear(layer, name, x, width, Presence::Optional);
    plan::MatMul part = outputs_of(*fused, first, width);
    if (part.bias.empty()) part.bias = layer.floats_if_present(fmt::format("{}.bias", name), {width});
    return matmul(std::move(part), x).named(layer.full_name(name));
  };
  return {layer, heads, project("attn_q", 0, q_width), project("attn_k", q_width, k_width),
          project("attn_v", q_width + k_width, v_width)};
}

Value attend(const Qkv& qkv, const Scores& scores) {
  const Value cache = store_kv(qkv.k, qkv.v, qkv.heads.kv_count).named(qkv.layer.full_name("attn_cache"));
  const float scale = scores.scale.value_or(1 / std::sqrt(static_cast<float>(qkv.heads.key_size)));
  return plan::attend({qkv.heads.count, scale, scores.mask, scores.cap, scores.sinks}, qkv.q, cache)
      .named(qkv.layer.full_name("attn"));
}

Value attention_output(Builder layer, Value heads, Presence bias) {
  return linear(layer, "attn_output", heads, layer.size("embedding_length"), bias);
}

}  // namespace norma::blocks
