#include "models/checkpoint/deepseek.h"

#include <fmt/core.h>

#include <utility>

namespace norma::models {

/// The graphs sharpen the scores as transformers does only if the rotation itself has no gain.
void map_latent_rope(Mapping& m) {
  m.expect("rope_interleave", true);
  const int rotated = m["qk_rope_head_dim"].positive();
  m.map_rope(rotated, rotated, m.rope_setting("rope_theta").get(10000.0));
  const Field type = m.rope_setting("rope_type").otherwise(m.rope_setting("type"));
  if (type.get<std::string_view>("default") == "default") return;
  if (type.get<std::string_view>() != "yarn") type.refuse();

  const auto weight = m.rope_setting("mscale_all_dim").get<double>();
  if (weight == 0 || m.rope_setting("mscale").get<double>() != weight) {
    m.rope_setting("mscale").refuse("it should equal 'mscale_all_dim', and not be 0");
  }
  if (const Field gain = m.rope_setting("attention_factor"); gain.get(1.0) != 1) gain.refuse();
  m.set_real("rope.scaling.attn_factor", 1);
  m.set_real("rope.scaling.yarn_log_multiplier", 0.1 * weight);
}

void map_latents(Mapping& m, std::string_view module) {
  m.set_count("attention.q_lora_rank", m["q_lora_rank"].get(0));
  m.set_count("attention.kv_lora_rank", m["kv_lora_rank"]);
  m.tensor(fmt::format("{}.q_a_proj", module), "attn_q_a");
  m.tensor(fmt::format("{}.q_a_layernorm", module), "attn_q_a_norm");
  m.tensor(fmt::format("{}.q_b_proj", module), "attn_q_b");
  m.tensor(fmt::format("{}.kv_a_proj_with_mqa", module), "attn_kv_a_mqa");
  m.tensor(fmt::format("{}.kv_a_layernorm", module), "attn_kv_a_norm");
}

void map_latent_attention(Mapping& m, std::string_view module, std::string_view expansion) {
  const int rank = m["kv_lora_rank"].positive();
  const int rotated = m["qk_rope_head_dim"].get(1) == 0 ? 0 : m["qk_rope_head_dim"].positive();
  const int values = m["v_head_dim"].positive();
  map_latents(m, module);
  m.set_count("attention.head_count_kv", 1);
  m.set_count("attention.key_length", rank + rotated);
  m.set_count("attention.value_length", rank);
  m.set_count("attention.key_length_mla", m["qk_nope_head_dim"].positive() + rotated);
  m.set_count("attention.value_length_mla", values);

  // Each head has the rows of its key, then those of its value. The key's matrix is applied to the query.
  const int heads = m.heads();
  const std::string name = fmt::format("{}.{}", module, expansion);
  m.tensor(name, "attn_k_b", [=](const View& rows) {
    return transposed(rows.unfold(0, {heads, -1}).slice(1, 0, rows.size(0) / heads - values));
  });
  m.tensor(name, "attn_v_b", [=](const View& rows) {
    return rows.unfold(0, {heads, -1}).slice(1, rows.size(0) / heads - values, values);
  });
}

void map_routed_and_shared(Mapping& m, Gating gating) {
  m.map_experts();
  m.drop_extra_layers();
  m.expect<std::string_view>("scoring_func", gating == Gating::Softmax ? "softmax" : "sigmoid");
  m.set_count("expert_gating_func", static_cast<int>(gating));
  m.set_count("leading_dense_block_count", m.dense_layers());
  m.set_count("expert_shared_count", m["n_shared_experts"].otherwise(m["num_shared_experts"]).get(0));
  m.set_real("expert_weights_scale", m["routed_scaling_factor"].get(1.0));
  m.set("expert_weights_norm", m["norm_topk_prob"].get(false));
  const bool has_groups = m["n_group"] && m["topk_method"].get<std::string_view>("") != "greedy";
  m.set_count("expert_group_count", has_groups ? m["n_group"].positive() : 1);
  m.set_count("expert_group_used_count", has_groups ? m["topk_group"].positive() : 1);
}

void map_shared_width(Mapping& m) {
  const Field shared = m["num_shared_experts"];
  const int64_t width = int64_t{shared.get(0)} * m["moe_intermediate_size"].positive();
  if (!std::in_range<int>(width)) shared.refuse();
  m.set_count("expert_shared_feed_forward_length", static_cast<int>(width));
}

void map_deepseek(Mapping& m) {
  const auto type = m["model_type"].get<std::string_view>("");
  const bool is_version_2 = type == "deepseek_v2";
  if (is_version_2) {
    m.assume(R"({"topk_method": "greedy"})");
    if (m["topk_method"].get<std::string_view>() != "greedy")
      m.expect<std::string_view>("topk_method", "group_limited_greedy");
    m.expect("norm_topk_prob", false);
  } else if (type == "glm4_moe_lite") {
    m.assume(R"({"first_k_dense_replace": 1, "norm_topk_prob": true})");
  }
  m.map_sizes();
  m.map_rms_epsilon();
  m.expect_activation("silu");
  map_latent_rope(m);
  map_latent_attention(m);
  if (type == "youtu") return m.set_count("leading_dense_block_count", m.layers());
  map_routed_and_shared(m, is_version_2 ? Gating::Softmax : Gating::Sigmoid);
}

void map_indexer(Mapping& m) {
  m.set_count("attention.indexer.head_count", m["index_n_heads"]);
  m.set_count("attention.indexer.key_length", m["index_head_dim"]);
  m.set_count("attention.indexer.top_k", m["index_topk"]);
  m.tensor("self_attn.indexer.wq_b", "indexer.attn_q_b");
  m.tensor("self_attn.indexer.wk", "indexer.attn_k");
  m.tensor("self_attn.indexer.k_norm", "indexer.k_norm");
  m.tensor("self_attn.indexer.weights_proj", "indexer.proj");
}

void map_indexer_types(Mapping& m) {
  const Field listed = m["indexer_types"];
  if (!listed && (m["index_topk_pattern"] || m["index_topk_freq"].get(1) > 1)) listed.refuse();
  std::vector<bool> selects(listed ? 0 : m.layers(), true);
  for (const Field& type : listed.elements()) selects.push_back(type.get<std::string_view>() == "full");
  m.set("attention.indexer.types", selects);
}

}  // namespace norma::models
