#pragma once

// DeepSeek V4's attention. All heads share one vector for each token, which is both its key and its value. A
// token sees those of a window, and one pooled vector for each earlier block of tokens.

#include <optional>

#include "blocks/attention.h"

namespace norma::blocks {

/// One layer's.
struct CompressedAttention {
  Builder layer;
  NormStyle norm;
  int block;  // How many tokens are pooled, or 0 if the layer has only its window.
  int head_size;
  plan::Rotation rotation;  // Of the last values of a head.

  Value rotated(Value x, int size) const;

  /// The normed "attn_q_a" x, and every head's query from that, before it is rotated.
  Value compress_query(Value x) const;
  Value queries(Value compressed_query) const;

  /// Caches each block's vector, which is rotated as the block's first token is.
  Value cache_blocks(Value pooled) const;

  /// What scores the blocks' index keys.
  struct Indexer {
    Value queries;
    Value head_weights;
  };
  Indexer indexer(Value x, Value compressed_query) const;

  /// "attention.indexer.top_k", or as many blocks as there can be.
  int selected_count() const;

  /// From the queries to "attn_output_b". It sees the selected blocks, or else all.
  Value operator()(Value x, Value q, std::optional<Value> blocks = {},
                   std::optional<Value> selection = {}) const;
};

CompressedAttention compressed_attention(Builder layer);

}  // namespace norma::blocks
