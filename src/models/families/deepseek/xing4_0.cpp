// Xing 4.0: DeepSeek V3 on several residual streams.

#include "blocks/deepseek_ffn.h"
#include "blocks/hyper_connections.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

/// Unlike DeepSeek V4's, a row of the square belongs to a new stream, and its logits have a limit. llama.cpp
/// balances the square with DeepSeek's kernel, which has none.
StreamGates xing4_gates(const HyperConnections& streams, Builder layer, std::string_view site, Value x) {
  constexpr float limit = 30;
  const int count = streams.count;
  const std::vector<Value> logits = streams.logits(layer, site, x, {count, count, count * count});
  const bool as_deepseek = layer.follows_llama_cpp();
  const Value square = as_deepseek ? logits[2] : clamp(logits[2], -limit, limit);
  return {activate(plan::Activation::Sigmoid, logits[0]), activate(plan::Activation::Sigmoid, logits[1]) * 2,
          streams.balanced(layer, square, as_deepseek)};
}

Value describe_xing4_0(Builder b) {
  const NormStyle norm = rms_norm(b);
  const HyperConnections streams = hyper_connections(b);
  const LatentAttention attention = latent_attention(b, YarnMultiplier::DividesGain);

  Value x = streams.spread(embed_tokens(b));
  for (const Builder layer : b.decoder_layers()) {
    StreamGates gates = xing4_gates(streams, layer, "hc_attn", x);
    Value h = norm(layer, "attn_norm", gates.read(x));
    const Value q = attention.queries(layer, "attn_q_b", attention.compress_query(layer, h));
    x = gates.written(x, attention(layer, h, q));

    gates = xing4_gates(streams, layer, "hc_ffn", x);
    h = norm(layer, "ffn_norm", gates.read(x));
    x = gates.written(x, deepseek_ffn(layer, h, {plan::Route::Score::Softmax}));
  }
  return head(b, norm(b, "output_norm", streams.mean(x)));
}

}  // namespace

extern const Architecture xing4_0{"xing4_0", describe_xing4_0};

}  // namespace norma::models
