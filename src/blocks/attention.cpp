#include "blocks/attention.h"

#include <bit>
#include <cmath>

#include "base/error.h"

namespace norma::blocks {
namespace {

int head_size_under(Builder b, std::string_view key) {
  return b.has_key(key) ? b.size(key) : b.size("embedding_length") / b.root().size("attention.head_count");
}

int qkv_width(const Heads& heads) {
  return (heads.count + heads.kv_count) * heads.key_size + heads.kv_count * heads.value_size;
}

/// `project(name, first, width)` gives one of the three, whose rows would start at `first` in "attn_qkv".
Qkv each_of_qkv(Builder layer, const Heads& heads, auto project) {
  const int q_width = heads.count * heads.key_size;
  const int k_width = heads.kv_count * heads.key_size;
  return {layer, heads, project("attn_q", 0, q_width), project("attn_k", q_width, k_width),
          project("attn_v", q_width + k_width, heads.kv_count * heads.value_size)};
}

Qkv split_qkv(Builder layer, Value x, const Heads& heads, Presence bias) {
  const plan::MatMul fused = bind_linear(layer, "attn_qkv", x.width, qkv_width(heads), bias);
  const bool separate_biases = bias == Presence::Optional && fused.bias.empty() && layer.has("attn_q.bias");
  return each_of_qkv(layer, heads, [&](std::string_view name, int first, int width) {
    plan::MatMul part = outputs_of(fused, first, width);
    if (separate_biases) part.bias = layer.floats(fmt::format("{}.bias", name), {width});
    return matmul(std::move(part), x).named(layer, name);
  });
}

}  // namespace

int key_size_of(Builder b) { return head_size_under(b.root(), "attention.key_length"); }

Heads heads_of(Builder layer) {
  const int count = layer.size("attention.head_count");
  return Heads{count, layer.size("attention.head_count_kv", count), key_size_of(layer),
               head_size_under(layer, "attention.value_length")}
      .checked();
}

Heads Heads::checked() const {
  constexpr int max_head_values = 1 << 24;
  if (kv_count > count || key_size == 0 || value_size == 0 ||
      int64_t{count} * (key_size + value_size) > max_head_values) {
    fail("{} heads and {} KV heads of size {} are not possible", count, kv_count, key_size);
  }
  return *this;
}

bool has_qk_norms(Builder layer) {
  return layer.has("attn_q_norm.weight") || layer.has("attn_k_norm.weight");
}

Qkv Qkv::clamped(float limit) const {
  if (!(limit > 0)) return *this;
  return {layer, heads, clamp(q, -limit, limit), clamp(k, -limit, limit), clamp(v, -limit, limit)};
}

Qkv Qkv::normed(const NormStyle& norm, QkNorm kind) const {
  const auto at = [&](std::string_view site, Value x) {
    const int size = kind == QkNorm::Whole ? x.width : heads.key_size;
    const int sets = kind == QkNorm::HeadOwnWeights ? x.width / size : 1;
    return normalize(norm.bind(layer, site, {size, sets}), x, size).named(layer, site);
  };
  return {layer, heads, at("attn_q_norm", q), at("attn_k_norm", k), v};
}

Qkv Qkv::rotated(const RopeStyle& rope) const {
  return {layer, heads, rope(q, heads.key_size).named(layer, "attn_q_rope"),
          rope(k, heads.key_size).named(layer, "attn_k_rope"), v};
}

Qkv project_qkv(Builder layer, Value x, const Heads& heads) {
  if (layer.has("attn_qkv.weight")) return split_qkv(layer, x, heads, Presence::Optional);
  return each_of_qkv(layer, heads, [&](std::string_view name, int /*first*/, int width) {
    return linear(layer, name, x, width, Presence::Optional);
  });
}

Qkv project_fused_qkv(Builder layer, Value x, Presence bias) {
  return split_qkv(layer, x, heads_of(layer), bias);
}

plan::DistanceBias alibi(Builder layer, float max_bias) {
  if (!(max_bias > 0)) return {};
  // The heads beyond a power of two take the slopes that lie between those of the others.
  const int heads = heads_of(layer).count;
  const int whole = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  plan::Floats slopes;
  for (int head = 0; head < heads; ++head) {
    const double steps = head < whole ? head + 1 : head - whole + 0.5;
    slopes.push_back(static_cast<float>(std::exp2(-max_bias * steps / whole)));
  }
  return {std::move(slopes)};
}

Value attend(const Qkv& qkv, const Scores& scores) {
  return attend_to_cache(qkv.layer, qkv.q, cache_kv(qkv), scores);
}

Value attend_both_ways(const Qkv& qkv, const TextScores& scores) {
  if (qkv.layer.get("attention.causal", false)) {
    fail("key '{}' is true, but this architecture runs only as an encoder",
         qkv.layer.full_key("attention.causal"));
  }
  plan::FullAttention op{
      .heads = qkv.heads.count,
      .scale = scores.scale.value_or(1 / std::sqrt(static_cast<float>(qkv.heads.key_size))),
      .sharing = qkv.heads.count / qkv.heads.kv_count,
      .radius = scores.radius,
      .bias = scores.bias,
      .is_in_windows = scores.is_in_windows};
  return plan::attend(std::move(op), qkv.q, qkv.k, qkv.v).named(qkv.layer, "attn");
}

plan::DistanceBias bucketed_bias(Builder b, Sides sides) {
  constexpr std::string_view buckets_key = "attention.relative_buckets_count";
  constexpr std::string_view reach_key = "attention.relative_max_distance";
  const int heads = heads_of(b).count;
  const plan::Floats learned = b.floats("attn_rel_b.weight", {heads, b.size(buckets_key)});
  const int buckets = b.size(buckets_key) / static_cast<int>(sides);
  const int exact = buckets / 2;
  const int reach = b.size(reach_key, 128);
  if (exact == 0 || reach <= exact || int64_t{reach} * heads > 1 << 20) {
    fail("key '{}' is {}, which does not suit the {} of key '{}'", b.full_key(buckets_key),
         b.size(buckets_key), reach, b.full_key(reach_key));
  }
  const auto bucket_of = [&](int distance) {
    if (distance < exact) return distance;
    const double share = std::log2(1.0 * distance / exact) / std::log2(1.0 * reach / exact);
    return std::min(buckets - 1, exact + static_cast<int>(share * (buckets - exact)));
  };

  plan::DistanceBias bias{.reach = reach};
  for (int head = 0; head < heads; ++head) {
    for (int offset = -reach; offset <= reach; ++offset) {
      const int bucket = offset <= 0            ? bucket_of(-offset)
                         : sides == Sides::Both ? buckets + bucket_of(offset)
                                                : 0;
      bias.table.push_back(learned[bucket * heads + head]);
    }
  }
  return bias;
}

Value cache_kv(const Qkv& qkv) {
  return store_kv(qkv.k, qkv.v, qkv.heads.kv_count).named(qkv.layer, "attn_cache");
}

Value attend_to_cache(Builder layer, Value queries, Value cache, const Scores& scores) {
  if (!layer.get("attention.causal", true)) {
    fail("key '{}' is false, but this architecture runs only as a decoder",
         layer.full_key("attention.causal"));
  }
  const int key_size = std::get<plan::StoreKv>(op_of(cache)).key_size;
  const float scale = scores.scale.value_or(1 / std::sqrt(static_cast<float>(key_size)));
  return plan::attend({queries.width / key_size, scale, scores.mask, scores.cap, scores.sinks, scores.bias},
                      queries, cache)
      .named(layer, "attn");
}

Value gate_heads(Builder layer, Value heads, Value x, plan::Activation function) {
  return glu(function, linear(layer, "attn_gate", x, heads.width), heads);
}

Value gate_whole_heads(Builder layer, std::string_view name, Value values, int heads, Value x,
                       plan::Activation function) {
  return scale_parts(values, activate(function, linear(layer, name, x, heads)));
}

Value attention_output(Builder layer, Value heads, Presence bias) {
  return linear(layer, "attn_output", heads, layer.size("embedding_length"), bias);
}

}  // namespace norma::blocks
