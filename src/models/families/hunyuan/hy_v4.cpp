// Hy4. Its residual streams never mix. Its latent attention has sinks and a gate, and sees the keys that the
// latest indexer chose.

#include <cmath>

#include "blocks/clamped_experts.h"
#include "blocks/hyper_connections.h"
#include "blocks/latent_attention.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

StreamGates hy_v4_gates(const HyperConnections& streams, Builder layer, std::string_view site, Value x) {
  const std::vector<Value> logits = streams.logits(layer, site, x, {streams.count, streams.count});
  return {streams.gate(layer, logits[0]),
          streams.gate(layer, logits[1], layer.get<float>("hyper_connection.magnitude"))};
}

/// Only the routed experts have a limit.
Value hy_v4_ffn(Builder layer, Value x) {
  if (is_leading_dense(layer)) return swiglu_ffn(layer, x);
  const plan::Route route = with_selection_bias(layer, stated_routing(layer, plan::Route::Score::Sigmoid));
  const Value routed = clamped_experts(layer, x, choose_experts(layer, x, route));
  return routed + shared_expert(layer, x, counted_shared_width(layer));
}

Value describe_hy_v4(Builder b) {
  const NormStyle norm = rms_norm(b);
  const NormStyle indexer_norm = NormStyle{NormStyle::Function::Layer, norm.epsilon}.biased();
  const HyperConnections streams = hyper_connections(b);
  LatentAttention attention = latent_attention(b, YarnMultiplier::Unread);
  attention.scale = 1 / std::sqrt(static_cast<float>(attention.key_size));
  attention.has_sinks = true;
  const bool is_sparse = b.count("attention.indexer.top_k") > 0;
  const int unrotated = is_sparse ? b.size("attention.indexer.key_length") - attention.rope.rotated : 0;

  Value x = streams.spread(embed_tokens(b));
  std::optional<Value> selection;
  for (const Builder layer : b.layers()) {
    StreamGates gates = hy_v4_gates(streams, layer, "hc_attn", x);
    const Value h = norm(layer, "attn_norm", gates.read(x));
    const Value query = attention.compress_query(layer, h);
    if (is_sparse && has_own_indexer(layer, selection))
      selection = index_keys(layer, h, query, indexer_norm, attention.rope, unrotated);
    layer.unapplied_by_llama_cpp({"attn_gate.scale"});
    const Value heads = attention.results(layer, h, attention.queries(layer, "attn_q_b", query), selection);
    x = gates.written(x, attention_output(layer, gate_heads(layer, heads, h)));

    gates = hy_v4_gates(streams, layer, "hc_ffn", x);
    x = gates.written(x, hy_v4_ffn(layer, norm(layer, "ffn_norm", gates.read(x))));
  }
  return head(b, norm(b, "output_norm", streams.merged(b, x)));
}

void map_hy_v4(Mapping& m) {
  m.assume(R"({"first_k_dense_replace": 1, "norm_topk_prob": true, "routed_scaling_factor": 2.827,
               "n_shared_experts": 1})");
  const Field scaling = m.rope_setting("rope_type").otherwise(m.rope_setting("type"));
  if (scaling.get<std::string_view>("default") != "default") scaling.refuse();
  if (!m["indexer_types"]) m["indexer_types"].refuse("it should have an entry for each layer");
  map_deepseek(m);
  map_indexer(m);
  map_indexer_types(m);
  m.set_count("hyper_connection.count", m["hc_mult"]);
  m.set_real("hyper_connection.epsilon", m["hc_eps"]);
  m.set_real("hyper_connection.magnitude", m["hc_magnitude"]);
  m.set_real("swiglu_clamp_exp", m["swiglu_limit"]);
  m.tensor("self_attn.linear_gate", "attn_gate");
  m.tensor("self_attn.learnable_sink_param", "attn_sinks.weight");
  // transformers saves some tensors under other names than Tencent's.
  m.model_prefix("hc_pre");
  m.tensor("mlp.linear_gate", "ffn_gate");
  m.tensor("mlp.shared_experts.linear_gate", "ffn_gate_shexp");
  for (const std::string_view inner : {"hc_pre.", ""}) {
    m.tensor(fmt::format("hc_attn_layer.{}hc_fn", inner), "hc_attn_fn.weight");
    m.tensor(fmt::format("hc_attn_layer.{}hc_base", inner), "hc_attn_base.weight");
    m.tensor(fmt::format("hc_attn_layer.{}hc_scale", inner), "hc_attn_scale.weight");
    m.tensor(fmt::format("hc_mlp_layer.{}hc_fn", inner), "hc_ffn_fn.weight");
    m.tensor(fmt::format("hc_mlp_layer.{}hc_base", inner), "hc_ffn_base.weight");
    m.tensor(fmt::format("hc_mlp_layer.{}hc_scale", inner), "hc_ffn_scale.weight");
  }
  m.tensor("hc_head.hc_head_fn", "output_hc_fn.weight");
  m.tensor("hc_head.hc_head_base", "output_hc_base.weight");
  m.tensor("hc_head.hc_head_scale", "output_hc_scale.weight");
  m.drop("mtp_layers");
}

}  // namespace

extern const Architecture hy_v4{"hy_v4", describe_hy_v4, {map_hy_v4, {"HYV4ForCausalLM"}}};

}  // namespace norma::models
