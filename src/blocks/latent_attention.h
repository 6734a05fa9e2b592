#pragma once

// Multi-head latent attention: every head's key and value are expanded from one small vector for each token.

#include <optional>

#include "blocks/attention.h"

namespace norma::blocks {

/// What the layers of a model share.
struct LatentAttention {
  /// The length of a head's key as trained, which the split layout never forms.
  int key_size;
  int value_size;
  bool split;  // Whether "attn_kv_b" is stored as "attn_k_b" and "attn_v_b", so that the latent is cached.
  NormStyle norm;  // Of the latents.
  RopeStyle rope;
  float scale;
  bool rotates = true;  // Without RoPE, the values that it would turn are still shared by all heads.
  bool has_sinks = false;

  /// The normed "attn_q_a" x.
  Value compress_query(Builder layer, Value x) const;

  /// Every head's query from the projection `name`.
  Value queries(Builder layer, std::string_view name, Value x) const;

  /// From the queries to "attn_output". With a selection, which needs the split layout, it sees only those
  /// keys.
  Value operator()(Builder layer, Value x, Value q, std::optional<Value> selection = {}) const;

  /// The same, but it stops at the heads' results.
  Value results(Builder layer, Value x, Value q, std::optional<Value> selection = {}) const;
};

/// Sizes come from the file, so this fails if their product does not fit.
int width_of_heads(int heads, int size);

/// The two halves of the split layout, for models that change what lies between them. The first caches the
/// latent, with the part of the key that all heads share. The second gives every head's result.
Value cache_latent(Builder layer, Value latent, std::optional<Value> shared_key);
Value attend_to_latent(Builder layer, Value q, Value cache, const Scores& scores, int value_size,
                       std::optional<Value> selection = {});

/// How "rope.scaling.yarn_log_multiplier" m changes YaRN's gain of 1 + 0.1 ln(factor) on cosine and sine.
enum class YarnMultiplier {
  Unread,
  CancelsGain,  // Any m but 0 makes it 1.
  DividesGain,  // By 1 + m ln(factor).
};

LatentAttention latent_attention(Builder b, YarnMultiplier multiplier);

/// "attention.indexer.top_k", or fewer if so many whole blocks already cover the context.
int indexer_budget(Builder layer, int block = 1);

/// Whether the layer runs an indexer, by "attention.indexer.types". Otherwise it reuses the `latest` choice.
bool has_own_indexer(Builder layer, const std::optional<Value>& latest);

/// An MTP layer sees all keys if it has no indexer, and in llama.cpp even if it has one.
bool skips_indexer(Builder layer);

/// The keys that the "indexer." tensors choose. `norm` is that of the indexer's key, and RoPE starts after a
/// head's `unrotated` values.
Value index_keys(Builder layer, Value x, Value compressed_query, const NormStyle& norm, const RopeStyle& rope,
                 int unrotated = 0);

}  // namespace norma::blocks
