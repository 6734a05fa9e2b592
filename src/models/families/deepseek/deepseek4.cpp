// DeepSeek V4. It has several residual streams. Beside its window, a layer may see an indexer's choice of the
// blocks of 4 tokens (compressed sparse attention), or all the blocks of 128 (heavily compressed attention).

#include "blocks/clamped_experts.h"
#include "blocks/compressed_attention.h"
#include "blocks/hyper_connections.h"
#include "models/architecture.h"
#include "models/checkpoint.h"

namespace norma::models {
namespace {

using namespace blocks;

constexpr int deepseek4_sparse_block = 4;

/// Caches a vector of this size for each block. A sparse layer's blocks pool the block before them too.
Value deepseek4_compress(const CompressedAttention& attention, std::string_view name, Value x, int size) {
  const Builder layer = attention.layer;
  const bool overlaps = attention.block == deepseek4_sparse_block;
  const int width = overlaps ? 2 * size : size;
  const auto site = [&](std::string_view part) { return fmt::format("{}_{}", name, part); };
  const Value values = linear(layer, site("kv"), x, width);
  const Value gates = linear(layer, site("gate"), x, width);
  const plan::PoolBlocks pool{attention.block, layer.floats(site("ape.weight"), {width, attention.block}),
                              overlaps};
  return attention.cache_blocks(attention.norm(layer, site("norm"), pool_blocks(pool, values, gates)));
}

Value deepseek4_attention(Builder layer, Value x) {
  const CompressedAttention attention = compressed_attention(layer);
  const Value query = attention.compress_query(x);
  const Value q = attention.norm.weightless().per_head(layer, "attn_q_norm", attention.queries(query),
                                                       attention.head_size);
  if (attention.block == 0) return attention(x, q);

  const Value blocks = deepseek4_compress(attention, "attn_compressor", x, attention.head_size);
  if (attention.block != deepseek4_sparse_block) return attention(x, q, blocks);

  const Value keys =
      deepseek4_compress(attention, "indexer_compressor", x, layer.size("attention.indexer.key_length"));
  const auto [queries, weights] = attention.indexer(x, query);
  const Value best =
      select_blocks({}, queries, weights, keys, attention.selected_count()).named(layer, "indexer");
  return attention(x, q, blocks, best);
}

/// In the first layers, a table gives each token of the vocabulary its experts.
Value deepseek4_choices(Builder layer, Value x) {
  const plan::Route route = root_of_softplus_routing(layer);
  if (layer.index() >= layer.count("hash_layer_count"))
    return choose_experts(layer, x, with_selection_bias(layer, route));

  layer.ignore("exp_probs_b.");
  const int experts = layer.size("expert_count");
  const auto table =
      layer.index_table("ffn_gate_tid2eid.weight", route.used, layer.vocabulary_size(), experts);
  const Value logits = linear(layer, "ffn_gate_inp", x, experts);
  return plan::route(route, logits, embed(layer, {table})).named(layer, "ffn_choices");
}

Value deepseek4_ffn(Builder layer, Value x) {
  const Value routed = clamped_experts(layer, x, deepseek4_choices(layer, x));
  return routed + clamped_shared_experts(layer, x);
}

Value describe_deepseek4(Builder b) {
  const NormStyle norm = rms_norm(b);
  const HyperConnections streams = hyper_connections(b);
  // A file may state layers that draft tokens, and yet neither hold nor count them.
  const bool drafts = b.layers().back().has("nextn.eh_proj.weight");

  Value x = streams.spread(embed_tokens(b));
  for (const Builder layer : drafts ? b.decoder_layers() : b.layers()) {
    StreamGates gates = streams.gates(layer, "hc_attn", x);
    x = gates.written(x, deepseek4_attention(layer, norm(layer, "attn_norm", gates.read(x))));
    gates = streams.gates(layer, "hc_ffn", x);
    x = gates.written(x, deepseek4_ffn(layer, norm(layer, "ffn_norm", gates.read(x))));
  }
  return head(b, norm(b, "output_norm", streams.merged(b, x)));
}

/// DeepSeek lists the sizes of blocks, and transformers the kinds of layer.
std::vector<int> deepseek4_block_sizes(const Mapping& m) {
  const Field sparse = m["compress_rate_csa"].otherwise(m["compress_rates.compressed_sparse_attention"]);
  const Field heavy = m["compress_rate_hca"].otherwise(m["compress_rates.heavily_compressed_attention"]);
  if (sparse.get(deepseek4_sparse_block) != deepseek4_sparse_block) sparse.refuse();
  if (heavy && heavy.positive() == deepseek4_sparse_block) heavy.refuse();

  std::vector<int> sizes;
  for (const Field& entry : m["layer_types"].otherwise(m["compress_ratios"]).some_elements()) {
    const int published[] = {0, deepseek4_sparse_block, 128};
    const int size = entry.is_string()
                         ? published[entry.one_of({"sliding_attention", "compressed_sparse_attention",
                                                   "heavily_compressed_attention"})]
                         : entry.get<int>();
    if (std::ranges::count(published, size) == 0) entry.refuse();
    sizes.push_back(size == 128 ? heavy.get(128) : size);
  }
  return sizes;
}

int deepseek4_hash_layers(const Mapping& m) {
  if (!m["mlp_layer_types"]) return m["num_hash_layers"].get(3);
  int count = 0;  // If they are not the first, the tensors will not fit.
  for (const Field& type : m["mlp_layer_types"].elements())
    count += type.one_of({"moe", "hash_moe"}) == 1 ? 1 : 0;
  return count;
}

/// DeepSeek states one scaling, which is for the layers with blocks. transformers states both kinds apart.
void map_deepseek4_rope(Mapping& m) {
  const Field plain = m["rope_parameters.main"];
  if (plain["rope_type"].get<std::string_view>("default") != "default") plain["rope_type"].refuse();
  if (plain) m.alias("rope_parameters", "rope_parameters.compress");
  const Field share = m["partial_rotary_factor"];
  const int rotated =
      share ? static_cast<int>(m.head_size() * share.number(0, 1)) : m["qk_rope_head_dim"].positive();
  m.map_rope(rotated, rotated, plain["rope_theta"].otherwise(m["rope_theta"]).get(10000.0));
  m.set_real("attention.compress_rope_freq_base",
             plain ? m.rope_setting("rope_theta") : m["compress_rope_theta"]);

  const Field type = m.rope_setting("rope_type").otherwise(m.rope_setting("type"));
  if (type.get<std::string_view>("") != "yarn") return;
  if (const Field gain = m.rope_setting("attention_factor"); gain.get(plain ? 0.0 : 1.0) != 1)
    gain.refuse("it should be 1");
  m.set_real("rope.scaling.attn_factor", 1);
}

void map_deepseek4(Mapping& m) {
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_experts();
  m.expect_activation("silu");
  m.expect<std::string_view>("scoring_func", "sqrtsoftplus");
  m.expect("norm_topk_prob", true);
  m.expect("num_key_value_heads", 1);
  map_deepseek4_rope(m);
  m.set("attention.compress_ratios", deepseek4_block_sizes(m));
  m.set_count("hash_layer_count", deepseek4_hash_layers(m));
  m.set_count("expert_gating_func", 4);
  m.set("expert_weights_norm", true);
  for (const auto& [key, setting] : {std::pair{"attention.q_lora_rank", "q_lora_rank"},
                                     {"attention.sliding_window", "sliding_window"},
                                     {"attention.output_group_count", "o_groups"},
                                     {"attention.output_lora_rank", "o_lora_rank"},
                                     {"attention.indexer.head_count", "index_n_heads"},
                                     {"attention.indexer.key_length", "index_head_dim"},
                                     {"attention.indexer.top_k", "index_topk"},
                                     {"expert_shared_count", "n_shared_experts"},
                                     {"hyper_connection.count", "hc_mult"},
                                     {"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"}})
    m.set_count(key, m[setting]);
  m.set_real("hyper_connection.epsilon", m["hc_eps"]);
  m.set_real("expert_weights_scale", m["routed_scaling_factor"]);
  m.set_real("swiglu_clamp_exp", m["swiglu_limit"]);

  for (const auto& [from, to] : {std::pair{"embed", "token_embd"},
                                 {"head", "output"},
                                 {"hc_head_fn", "output_hc_fn.weight"},
                                 {"hc_head_base", "output_hc_base.weight"},
                                 {"hc_head_scale", "output_hc_scale.weight"},
                                 {"hc_attn_fn", "hc_attn_fn.weight"},
                                 {"hc_attn_base", "hc_attn_base.weight"},
                                 {"hc_attn_scale", "hc_attn_scale.weight"},
                                 {"hc_ffn_fn", "hc_ffn_fn.weight"},
                                 {"hc_ffn_base", "hc_ffn_base.weight"},
                                 {"hc_ffn_scale", "hc_ffn_scale.weight"},
                                 {"attn_norm", "attn_norm"},
                                 {"attn.attn_sink", "attn_sinks.weight"},
                                 {"attn.wq_a", "attn_q_a"},
                                 {"attn.q_norm", "attn_q_a_norm"},
                                 {"attn.wq_b", "attn_q_b"},
                                 {"attn.wkv", "attn_kv"},
                                 {"attn.kv_norm", "attn_kv_a_norm"},
                                 {"attn.wo_a", "attn_output_a"},
                                 {"attn.wo_b", "attn_output_b"},
                                 {"attn.compressor.wkv", "attn_compressor_kv"},
                                 {"attn.compressor.wgate", "attn_compressor_gate"},
                                 {"attn.compressor.ape", "attn_compressor_ape.weight"},
                                 {"attn.compressor.norm", "attn_compressor_norm"},
                                 {"attn.indexer.wq_b", "indexer.attn_q_b"},
                                 {"attn.indexer.weights_proj", "indexer.proj"},
                                 {"attn.indexer.compressor.wkv", "indexer_compressor_kv"},
                                 {"attn.indexer.compressor.wgate", "indexer_compressor_gate"},
                                 {"attn.indexer.compressor.ape", "indexer_compressor_ape.weight"},
                                 {"attn.indexer.compressor.norm", "indexer_compressor_norm"},
                                 {"ffn_norm", "ffn_norm"},
                                 {"ffn.gate.weight", "ffn_gate_inp.weight"},
                                 {"ffn.gate.bias", "exp_probs_b.bias"},
                                 {"ffn.experts.*.w1", "ffn_gate_exps"},
                                 {"ffn.experts.*.w3", "ffn_up_exps"},
                                 {"ffn.experts.*.w2", "ffn_down_exps"},
                                 {"ffn.shared_experts.w1", "ffn_gate_shexp"},
                                 {"ffn.shared_experts.w3", "ffn_up_shexp"},
                                 {"ffn.shared_experts.w2", "ffn_down_shexp"}})
    m.tensor(from, to);
  m.index_table("ffn.gate.tid2eid", "ffn_gate_tid2eid.weight");
  m.drop("mtp");

  // transformers saves these under other names than DeepSeek's.
  m.tensor("attn.norm", "attn_kv_a_norm");
  m.tensor("hc_head.hc_fn", "output_hc_fn.weight");
  m.tensor("hc_head.hc_base", "output_hc_base.weight");
  m.tensor("hc_head.hc_scale", "output_hc_scale.weight");
}

}  // namespace

extern const Architecture deepseek4{
    "deepseek4", describe_deepseek4, {map_deepseek4, {"DeepseekV4ForCausalLM"}}};

}  // namespace norma::models
