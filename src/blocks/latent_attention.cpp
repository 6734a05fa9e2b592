#include "blocks/latent_attention.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/rounded.h"

namespace norma::blocks {
namespace {

Value per_head_linear(Builder layer, std::string_view name, Value x, int heads, int outputs) {
  width_of_heads(heads, outputs);
  const auto weight = layer.matrix(fmt::format("{}.weight", name), x.width / heads, outputs, heads);
  return head_matmul(layer, weight, x).named(layer, name);
}

}  // namespace

int width_of_heads(int heads, int size) {
  constexpr int limit = 1 << 26;
  if (int64_t{heads} * size > limit) fail("{} heads of size {} are not possible", heads, size);
  return heads * size;
}

Value LatentAttention::compress_query(Builder layer, Value x) const {
  return norm(layer, "attn_q_a_norm", linear(layer, "attn_q_a", x, layer.size("attention.q_lora_rank")));
}

Value LatentAttention::queries(Builder layer, std::string_view name, Value x) const {
  const Value q = linear(layer, name, x, width_of_heads(layer.size("attention.head_count"), key_size));
  return rotates ? rope(q, key_size, key_size - rope.rotated).named(layer, "attn_q_rope") : q;
}

Value LatentAttention::operator()(Builder layer, Value x, Value q, std::optional<Value> selection) const {
  return attention_output(layer, results(layer, x, q, selection));
}

Value LatentAttention::results(Builder layer, Value x, Value q, std::optional<Value> selection) const {
  const int heads = layer.size("attention.head_count");
  const int rank = layer.size("attention.kv_lora_rank");
  const int unrotated = key_size - rope.rotated;

  const Value compressed = linear(layer, "attn_kv_a_mqa", x, rank + rope.rotated);
  const Value latent = norm(layer, "attn_kv_a_norm", slice(compressed, 0, rank));
  Value shared_key = slice(compressed, rank, rope.rotated);
  if (rotates) shared_key = rope(shared_key, rope.rotated).named(layer, "attn_k_rope");

  Scores scores{.scale = scale};
  if (has_sinks) scores.sinks = layer.floats("attn_sinks.weight", {heads});
  if (!split) {
    if (selection) fail("the model has no key '{}'", layer.full_key("attention.key_length_mla"));
    const Value kv = linear(layer, "attn_kv_b", latent, width_of_heads(heads, unrotated + value_size));
    Value k = concat(std::vector(heads, shared_key));
    if (unrotated > 0) k = plan::concat({slice(kv, 0, unrotated, heads), k}, heads);
    const Qkv qkv{layer, {heads, heads, key_size, value_size}, q, k, slice(kv, unrotated, value_size, heads)};
    return attend(qkv, scores);
  }

  const Value cache = cache_latent(layer, latent, shared_key);
  return attend_to_latent(layer, q, cache, scores, value_size, selection);
}

Value cache_latent(Builder layer, Value latent, std::optional<Value> shared_key) {
  const Value key = shared_key ? plan::concat({latent, *shared_key}) : latent;
  return store_kv(key, latent, 1).named(layer, "attn_cache");
}

Value attend_to_latent(Builder layer, Value q, Value cache, const Scores& scores, int value_size,
                       std::optional<Value> selection) {
  const int heads = layer.size("attention.head_count");
  const auto stored = std::get<plan::StoreKv>(op_of(cache));
  const int rank = stored.value_size;
  const int shared = stored.key_size - rank;
  const int own = q.width / heads - shared;

  // The expansions move to the queries and the results, so that all heads attend to the latent itself.
  Value latent_q = per_head_linear(layer, "attn_k_b", slice(q, 0, own, heads), heads, rank);
  if (shared > 0) latent_q = plan::concat({latent_q, slice(q, own, shared, heads)}, heads);
  Value attended = attend_to_cache(layer, latent_q, cache, scores);
  if (selection) attended = narrowed_to(*selection, attended).named(layer, "attn");
  return per_head_linear(layer, "attn_v_b", attended, heads, value_size);
}

LatentAttention latent_attention(Builder b, YarnMultiplier multiplier) {
  const bool split = b.count("attention.key_length_mla") > 0;
  const int key_size = split ? b.size("attention.key_length_mla") : heads_of(b).key_size;
  const int value_size = split ? b.size("attention.value_length_mla") : heads_of(b).value_size;
  RopeStyle rope = rope_style_before_yarn_gain(b, RopeLayout::Adjacent);
  if (rope.rotated > key_size) fail("RoPE rotates {} values, but a head has {}", rope.rotated, key_size);

  const float m = multiplier == YarnMultiplier::Unread ? 0 : b.get("rope.scaling.yarn_log_multiplier", 0.0f);
  const float stretch = rope.scaling == RopeStyle::Scaling::None ? 0 : rounded::log(rope.factor);
  const bool yarn = rope.scaling == RopeStyle::Scaling::Yarn;
  if (yarn && m != 0 && stretch > 0) {
    rope.gain /= 1 + (multiplier == YarnMultiplier::CancelsGain ? 0.1f : m) * stretch;
  }
  // The scores take YaRN's gain twice over, and in llama.cpp they do so under linear scaling too.
  const float sharpness =
      (yarn ? rope.rotation().gain : rope.gain * (1 + 0.1f * stretch)) * (1 + m * stretch);
  NormStyle norm = rms_norm(b);
  if (!b.follows_llama_cpp()) norm.epsilon = 1e-6f;  // Whatever the other norms have.
  return {key_size, value_size, split,
          norm,     rope,       sharpness * sharpness / std::sqrt(static_cast<float>(key_size))};
}

int indexer_budget(Builder layer, int block) {
  const int64_t covering = (int64_t{layer.context()} + block - 1) / block * block;
  return static_cast<int>(std::min<int64_t>(layer.size("attention.indexer.top_k"), covering));
}

bool has_own_indexer(Builder layer, const std::optional<Value>& latest) {
  constexpr std::string_view key = "attention.indexer.types";
  if (layer.flag(key).value_or(true)) return true;
  if (!latest) fail("key '{}' has the first layer with attention reuse a selection", layer.full_key(key));
  layer.ignore("indexer");
  return false;
}

bool skips_indexer(Builder layer) {
  if (!is_mtp_layer(layer) || (layer.has("indexer.proj.weight") && !layer.follows_llama_cpp())) return false;
  layer.ignore("indexer.");
  return true;
}

Value index_keys(Builder layer, Value x, Value compressed_query, const NormStyle& norm, const RopeStyle& rope,
                 int unrotated) {
  const int heads = layer.size("attention.indexer.head_count");
  const int size = layer.size("attention.indexer.key_length");
  const int count = indexer_budget(layer);
  const Value q =
      rope(linear(layer, "indexer.attn_q_b", compressed_query, width_of_heads(heads, size)), size, unrotated);
  const Value k =
      rope(norm(layer, "indexer.k_norm", linear(layer, "indexer.attn_k", x, size)), size, unrotated);
  // As trained the weights are divided by sqrt(heads * size), which cannot change the order of the keys.
  const Value weights = linear(layer, "indexer.proj", x, heads);
  return select_keys(q, weights, k, count).named(layer, "indexer");
}

}  // namespace norma::blocks
