#pragma once

#include <optional>

#include "blocks/norm.h"
#include "blocks/rope.h"

namespace norma::blocks {

struct Heads {
  int count;
  int kv_count;
  int key_size;
  int value_size;

  /// Fails if no model can have these sizes.
  Heads checked() const;
};

Heads heads_of(Builder layer);

/// Hybrid models give no KV heads to the layers that have something else in place of attention.
inline bool has_attention(Builder layer) { return layer.count("attention.head_count_kv") > 0; }

/// The size of a query or key head. It does not vary by layer.
int key_size_of(Builder b);

/// What "attn_q_norm" and "attn_k_norm" cover.
enum class QkNorm {
  Head,            // Each head on its own, with one set of parameters for all.
  HeadOwnWeights,  // Each head on its own, with parameters of its own.
  Whole,           // All heads as one row.
};

/// For the architectures in which those two norms are optional.
bool has_qk_norms(Builder layer);

/// Queries, keys and values on their way to attention.
struct Qkv {
  Builder layer;
  Heads heads;
  Value q;
  Value k;
  Value v;

  /// Does nothing unless the limit is positive.
  Qkv clamped(float limit) const;
  Qkv normed(const NormStyle& norm, QkNorm kind = QkNorm::Head) const;
  Qkv rotated(const RopeStyle& rope) const;
};

/// From "attn_qkv", or from "attn_q", "attn_k" and "attn_v", with whatever biases the file has.
Qkv project_qkv(Builder layer, Value x, const Heads& heads);
inline Qkv project_qkv(Builder layer, Value x) { return project_qkv(layer, x, heads_of(layer)); }

/// From "attn_qkv" alone.
Qkv project_fused_qkv(Builder layer, Value x, Presence bias = Presence::Never);

struct Scores {
  std::optional<float> scale;  // 1 / sqrt(key size) unless given.
  plan::Mask mask = plan::Causal{};
  std::optional<float> cap;
  plan::Floats sinks;
  plan::DistanceBias bias;
};

/// ALiBi's slope for each head, of which the gentlest is 2 ^ -max_bias. None unless that is positive.
plan::DistanceBias alibi(Builder layer, float max_bias = 8);

/// Caches the keys and values, and returns every head's result.
Value attend(const Qkv& qkv, const Scores& scores = {});

/// As in plan::FullAttention.
struct TextScores {
  std::optional<float> scale;  // 1 / sqrt(key size) unless given.
  std::optional<int> radius;
  plan::DistanceBias bias;
  bool is_in_windows = false;
};

/// An encoder's attention, in which a token sees those after it too.
Value attend_both_ways(const Qkv& qkv, const TextScores& scores = {});

/// T5's bias, which is learned for buckets of distance. Half hold one distance each, and the others grow
/// logarithmically. An encoder has a set of buckets for each side.
enum class Sides { Before = 1, Both = 2 };
plan::DistanceBias bucketed_bias(Builder b, Sides sides);

/// The two halves of attend(), for layers that share a cache.
Value cache_kv(const Qkv& qkv);
Value attend_to_cache(Builder layer, Value queries, Value cache, const Scores& scores);

/// The heads' results times function("attn_gate" x).
Value gate_heads(Builder layer, Value heads, Value x, plan::Activation function = plan::Activation::Sigmoid);

/// Each head's values times the function of its one output of "<name>" x.
Value gate_whole_heads(Builder layer, std::string_view name, Value values, int heads, Value x,
                       plan::Activation function = plan::Activation::Sigmoid);

/// Projects the heads' results back to the model's width through "attn_output".
Value attention_output(Builder layer, Value heads, Presence bias = Presence::Never);

}  // namespace norma::blocks
