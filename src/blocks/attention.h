#pragma once

#include <optional>

#include "blocks/linear.h"
#include "blocks/rope.h"

namespace norma::blocks {

struct Heads {
  int count;
  int kv_count;
  int key_size;
  int value_size;
};

Heads heads_of(Builder layer);

/// Queries, keys and values on their way to attention.
struct Qkv {
  Builder layer;
  Heads heads;
  Value q;
  Value k;
  Value v;

  /// Does nothing unless the limit is positive.
  Qkv clamped(float limit) const;
  Qkv rotated(const RopeStyle& rope) const;
};

/// From "attn_qkv", or from "attn_q", "attn_k" and "attn_v", with whatever biases the file has.
Qkv project_qkv(Builder layer, Value x, const Heads& heads);
inline Qkv project_qkv(Builder layer, Value x) { return project_qkv(layer, x, heads_of(layer)); }

struct Scores {
  std::optional<float> scale;  // 1 / sqrt(key size) unless given.
  plan::Mask mask = plan::Causal{};
  std::optional<float> cap;
  plan::Floats sinks;
};

/// Caches the keys and values, and returns every head's result.
Value attend(const Qkv& qkv, const Scores& scores = {});

/// Projects the heads' results back to the model's width through "attn_output".
Value attention_output(Builder layer, Value heads, Presence bias = Presence::Never);

}  // namespace norma::blocks
