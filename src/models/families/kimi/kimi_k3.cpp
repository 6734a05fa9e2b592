// Kimi K3. It is Kimi Linear with attention over the depth in place of a plain residual, experts that work on
// a latent, and a bounded activation. In K3.1, latent attention sees only the keys that an indexer chooses.

#include <optional>
#include <vector>

#include "blocks/custom_glu.h"
#include "blocks/kda.h"
#include "blocks/latent_attention.h"
#include "blocks/shared_experts.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

/// Attention residuals. The layers form blocks, and a sublayer reads a weighted mean of the embedding and of
/// the sum of each block's results. Its learned query scores those sums by their normed values.
class DepthAttention {
 public:
  DepthAttention(Builder b, Value embedding)
      : norm_(rms_norm(b)), block_(b.count("attn_res.block_size")), sums_{embedding} {}

  Value read(Builder b, std::string_view query) const {
    if (sums_.size() == 1) {
      if (block_ > 0) norm_.bind(b, query, {sums_[0].width});  // It has nothing to choose from.
      return sums_[0];
    }
    const int count = static_cast<int>(sums_.size());
    const Value all = concat(sums_);
    const Value scores = sum_parts(norm_.per_head(b, query, all, sums_[0].width), count);
    return mix_parts(all, softmax(scores), count);
  }

  void add(Value result) { sums_.back() = sums_.back() + result; }

  void add_first_of(Builder layer, Value result) {
    if (block_ == 0 || layer.index() % block_ != 0) return add(result);
    sums_.push_back(result);
  }

 private:
  NormStyle norm_;
  int block_;  // In layers. With 0, the residual is a plain sum.
  std::vector<Value> sums_;
};

/// SwiGLU with soft caps on the values and on the gate's linear factor.
CustomGlu kimi_situ(Builder b) {
  const auto gate_cap = b.get<float>("activation.situ_beta");
  const auto up_cap = b.get<float>("activation.situ_linear_beta");
  return [=](Value gate, Value up) {
    const Value activated = glu(Activation::Sigmoid, gate, soft_cap(gate, gate_cap));
    return activated * (up_cap > 0 ? soft_cap(up, up_cap) : up);
  };
}

Value kimi_k3_ffn(Builder layer, Value x, const NormStyle& norm) {
  const CustomGlu situ = kimi_situ(layer);
  if (is_leading_dense(layer)) return custom_ffn(layer, x, situ, layer.size("feed_forward_length"));
  const int rank = layer.count("expert_latent_length");
  const Value choices = choose_experts(
      layer, x, with_selection_bias(layer, stated_routing(layer, plan::Route::Score::Sigmoid)));
  const Value latent = rank > 0 ? linear(layer, "ffn_routed_down", x, rank) : x;
  Value routed = custom_experts(layer, latent, choices, situ);
  if (rank > 0) {
    if (layer.has("ffn_routed_norm.weight")) routed = norm(layer, "ffn_routed_norm", routed);
    routed = linear(layer, "ffn_routed_up", routed, x.width);
  }
  const int shared = counted_shared_width(layer);
  return shared == 0 ? routed : routed + custom_ffn(layer, x, situ, shared, "_shexp");
}

KdaGates kimi_k3_gates(Builder layer, Value x) {
  const int rank = layer.size("kda.head_dim");
  return {.forget = kda_forget_gate(layer, "ssm_f_b", linear(layer, "ssm_f_a", x, rank)),
          .output = linear(layer, "ssm_g", x, kda_width(layer)),
          .decay = layer.floats("ssm_a", {kda_width(layer) / rank}),
          .lower_bound = kda_lower_bound(layer)};
}

/// `attend(layer, x, attention)` gives the heads' results in a layer of latent attention.
Value kimi_k3_decoder(Builder b, const auto& attend) {
  const NormStyle norm = rms_norm(b);
  LatentAttention attention = latent_attention(b, YarnMultiplier::Unread);
  attention.rotates = false;
  const auto gated_attention = [&](Builder layer, Value x) {
    const Value results = attend(layer, x, attention);
    return attention_output(layer, layer.has("attn_gate.weight") ? gate_heads(layer, results, x) : results);
  };

  DepthAttention residual(b, embed_tokens(b));
  for (const Builder layer : b.layers()) {
    layer.unapplied_by_llama_cpp({"attn_q.scale", "attn_gate.scale", "attn_output.scale", "ffn_gate.scale",
                                  "ffn_up.scale", "ffn_down.scale", "ffn_gate_shexp.scale",
                                  "ffn_up_shexp.scale", "ffn_down_shexp.scale"});
    const Value h = norm(layer, "attn_norm", residual.read(layer, "attn_res_score"));
    residual.add_first_of(layer, has_attention(layer) ? gated_attention(layer, h)
                                                      : kda(layer, h, norm, kimi_k3_gates(layer, h)));
    const Value g = norm(layer, "ffn_norm", residual.read(layer, "ffn_res_score"));
    residual.add(kimi_k3_ffn(layer, g, norm));
  }
  return head(b, norm(b, "output_norm", residual.read(b, "output_res_score")), Presence::Required);
}

Value describe_kimi_k3(Builder b) {
  return kimi_k3_decoder(b, [](Builder layer, Value x, const LatentAttention& attention) {
    const Value q = layer.count("attention.q_lora_rank") > 0
                        ? attention.queries(layer, "attn_q_b", attention.compress_query(layer, x))
                        : attention.queries(layer, "attn_q", x);
    return attention.results(layer, x, q);
  });
}

Value kimi_k31_selection(Builder layer, Value x, Value compressed_query) {
  const int heads = layer.size("attention.indexer.head_count");
  const int size = layer.size("attention.indexer.key_length");
  const NormStyle norm{NormStyle::Function::Layer, layer.get("attention.layer_norm_epsilon", 1e-5f)};
  const Value q = linear(layer, "indexer.attn_q_b", compressed_query, width_of_heads(heads, size));
  const Value k = norm.biased()(layer, "indexer.k_norm", linear(layer, "indexer.attn_k", x, size));
  return select_keys(q, linear(layer, "indexer.proj", x, heads), k, indexer_budget(layer))
      .named(layer, "indexer");
}

Value describe_kimi_k31(Builder b) {
  std::optional<Value> selection;
  return kimi_k3_decoder(b, [&](Builder layer, Value x, const LatentAttention& attention) {
    const Value query = attention.compress_query(layer, x);
    if (has_own_indexer(layer, selection)) selection = kimi_k31_selection(layer, x, query);
    return attention.results(layer, x, attention.queries(layer, "attn_q_b", query), selection);
  });
}

}  // namespace

extern const Architecture kimi_k3{"kimi-k3", describe_kimi_k3};
extern const Architecture kimi_k31{"kimi-k31", describe_kimi_k31};

}  // namespace norma::models
