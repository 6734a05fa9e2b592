#pragma once

// Hyper-connections. The residual is several streams, end to end in a row. A sublayer reads a weighted sum of
// them and writes its result to each, by gates that depend on the token:
//
//   const StreamGates gates = streams.gates(layer, "hc_attn", x);
//   x = gates.written(x, attention(layer, norm(layer, "attn_norm", gates.read(x))));

#include <optional>

#include "blocks/norm.h"

namespace norma::blocks {

struct StreamGates {
  Value reading;                     // For each stream.
  Value writing;                     // For each stream.
  std::optional<Value> mixing = {};  // For each new stream, a row of the old ones' weights.

  Value read(Value streams) const { return mix_parts(streams, reading, reading.width); }
  Value written(Value streams, Value result) const;
};

struct HyperConnections {
  int count;
  float epsilon;
  NormStyle norm;

  /// Copies x to each stream.
  Value spread(Value x) const { return repeat(x, count); }
  Value mean(Value streams) const;

  /// The affine map "<site>_fn", "<site>_scale" and "<site>_base" of the normed streams, in groups of these
  /// sizes. Each group has its own scale.
  std::vector<Value> logits(Builder b, std::string_view site, Value streams,
                            const std::vector<int>& sizes) const;

  /// magnitude * sigmoid(x) + epsilon.
  Value gate(Builder b, Value x, float magnitude = 1) const;

  /// A square of logits, brought near a doubly stochastic matrix.
  Value balanced(Builder b, Value square, bool starts_with_softmax = true) const;

  /// The manifold-constrained gates (mHC) of DeepSeek V4, whose mixing is doubly stochastic.
  StreamGates gates(Builder layer, std::string_view site, Value streams) const;

  /// One stream for the head, by the gates of "output_hc".
  Value merged(Builder b, Value streams) const;
};

HyperConnections hyper_connections(Builder b);

}  // namespace norma::blocks
