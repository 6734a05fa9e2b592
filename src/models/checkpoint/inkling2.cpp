#include "models/checkpoint/inkling2.h"

#include <fmt/core.h>

#include <array>

namespace norma::models {
namespace {

std::vector<bool> inkling_local_layers(const Mapping& m) {
  constexpr std::array<std::string_view, 2> kinds{"hybrid", "hybrid_sliding"};
  std::vector<bool> local = m.local_layers(6);
  const std::vector<Field> types = m["layer_types"].elements();
  for (size_t i = 0; i < types.size(); ++i) local[i] = types[i].one_of(kinds) == 1;
  if (const Field listed = m["local_layer_ids"]; listed && types.empty()) {
    local.assign(local.size(), false);
    for (const Field& layer : listed.elements()) local[layer.integer(0, m.layers() - 1)] = true;
  }
  return local;
}

void map_inkling_attention(Mapping& m) {
  const std::vector<bool> local = inkling_local_layers(m);
  const auto by_layer = [&](std::string_view setting) {
    std::vector<int> counts(local.size(), m[setting].positive());
    for (size_t i = 0; i < local.size(); ++i) {
      if (local[i]) counts[i] = m[fmt::format("swa_{}", setting)].otherwise(m[setting]).positive();
    }
    return counts;
  };
  m.set("attention.head_count", by_layer("num_attention_heads"));
  m.set("attention.head_count_kv", by_layer("num_key_value_heads"));
  for (const char* key : {"attention.key_length_swa", "attention.value_length_swa"})
    m.set_count(key, m["swa_head_dim"].otherwise(m["head_dim"]));
  m.set("attention.sliding_window_pattern", local);
  m.set_count("attention.sliding_window", m["sliding_window_size"]);
  m.set_count("attention.relative_length", m["d_rel"]);
  m.set_count("attention.relative_extent", m["rel_extent"]);
  m.set_real("attention.qk_clip", m["qk_l2_clip_threshold"]);
  m.set_real("attention.relative_clip", m["rel_l2_clip_threshold"]);
  m.set_count("attention.log_scale_floor", m["log_scaling_n_floor"]);
  m.set_real("attention.log_scale_alpha", m["log_scaling_alpha"]);
  m.expect("use_value_norm_no_gamma", true);

  m.tensor("attn_norm", "attn_norm");
  for (const char* reader : {"q", "k", "v"})
    m.tensor(fmt::format("{}_input_norm", reader), fmt::format("attn_{}_inp_norm", reader));
  m.tensor("attn.wq_du", "attn_q");
  m.tensor("attn.wk_dv", "attn_k");
  m.tensor("attn.wv_dv", "attn_v");
  m.tensor("attn.wr_du", "attn_rel");
  m.tensor("attn.wo_ud", "attn_output");
  m.tensor("attn.gate_attn", "attn_gate");
  m.tensor("attn.attn_sink_proj", "attn_sink_proj");
  m.tensor("attn.q_l2_clip.scale", "attn_q_clip.weight");
  m.tensor("attn.rel_l2_clip.scale", "attn_rel_clip.weight");
  m.tensor("attn.rel_logits_proj.proj", "attn_rel_bias.weight", transposed);
}

void map_inkling_convolutions(Mapping& m) {
  m.set_count("shortconv.l_cache", m["conv_kernel_size"].otherwise(m["sconv_kernel_size"]));
  const auto by_channel = [](const View& taps) { return taps.pick(1, 0); };
  m.tensor("attn_sconv", "attn_post_conv", by_channel);
  m.tensor("mlp_sconv", "ffn_post_conv", by_channel);
  for (const char* cached : {"k", "v"}) {
    const std::string from = fmt::format("attn.{}_sconv", cached);
    const std::string to = fmt::format("attn_{}_conv", cached);
    m.tensor(from, to, by_channel);
    m.tensor(from + ".static_w", to + ".weight",
             [](const View& by_lag) { return transposed(by_lag.reversed(0)); });
    m.tensor(from + ".weight_proj", to + "_proj.weight");
  }
}

void map_inkling_experts(Mapping& m) {
  m.map_experts();
  m.set_count("expert_feed_forward_length", m["moe_intermediate_size"].otherwise(m["intermediate_size"]));
  m.set_real("expert_weights_scale", m["route_scale"]);
  m.set_real("activation.situ_beta", m["mlp_gate_softcap"]);
  m.set_real("activation.situ_linear_beta", m["mlp_up_softcap"]);
  m.expect<std::string_view>("scoring_func", "sigmoid");
  m.expect("n_shared_experts", 0);
  m.tensor("mlp_norm", "ffn_norm");
  m.tensor("mlp.gate.bias", "exp_probs_b.bias");
  m.tensor("mlp.experts.w2_weight", "ffn_down_exps.weight");
  m.tensor("mlp.experts.w13_weight", "ffn_gate_up_exps.weight", [](const View& in_turns) {
    return Arrangement(in_turns.shape, {in_turns.unfold(1, {-1, 2}).swap_axes(1, 2)});
  });
}

void map_inkling_residuals(Mapping& m) {
  m.set_count("attn_res.block_size", m["n_layers_per_attn_res_block"]);
  m.expect("attn_res_normalize_values", true);
  m.tensor("attn_res.output_query", "output_res_query.weight");
  for (const char* prefix : {"model.attn_res", "model.llm.attn_res"}) {
    for (int layer = 0; layer < m.layers(); ++layer) {
      m.rename(fmt::format("{}.mlp_queries.{}", prefix, layer),
               fmt::format("blk.{}.ffn_res_query.weight", layer));
      m.rename(fmt::format("{}.attn_queries.{}", prefix, layer),  // The first layer has none.
               fmt::format("blk.{}.attn_res_query.weight", layer + 1));
    }
  }
}

}  // namespace

void map_inkling2(Mapping& m) {
  if (m["model_max_length"]) m.alias("max_position_embeddings", "model_max_length");
  m.map_sizes();
  m.map_rms_epsilon();
  map_inkling_attention(m);
  map_inkling_convolutions(m);
  map_inkling_experts(m);
  map_inkling_residuals(m);
  m.set_real("final_logit_softcapping", m["final_logit_softcapping"]);

  const int tokens = m["unpadded_vocab_size"].positive();
  const auto unpadded = [tokens](const View& table) { return table.slice(0, 0, tokens); };
  m.set_count("vocab_size_unpadded", tokens);
  m.model_prefix("llm");
  m.tensor("embed", "token_embd", unpadded);
  m.tensor("embed_norm", "token_embd_norm");
  m.tensor("unembed", "output", unpadded);
  m.drop("visual");
  m.drop("mtp");
}

void map_inkling2_loop(Mapping& m) {
  map_inkling2(m);
  const auto setting = [&](std::string_view published, std::string_view saved) {
    return m["loop_config"][published].otherwise(m[saved]);
  };
  const auto start = static_cast<int>(setting("core_start", "loop_layer_index_start").integer(1, m.layers()));
  const auto end =
      static_cast<int>(setting("core_end", "loop_layer_index_end").integer(start + 1, m.layers()));
  m.set_count("loop.start", start);
  m.set_count("loop.end", end);
  m.set_count("loop.count", setting("num_passes", "loop_num_passes"));
  m.set_count("loop.gate_rank", setting("gate_rank", "loop_gate_rank"));
  m.set("loop.varying", m["loop_config"]["is_varloop"].get(false));

  for (const auto& [from, to] : {std::pair{"attn", "q"}, {"k", "k"}, {"v", "v"}, {"mlp", "ffn"}}) {
    for (const char* part : {"down", "gain", "forget"})
      m.tensor(fmt::format("controllers.{}.{}_weight", from, part),
               fmt::format("loop_{}_ctrl_{}.weight", to, part));
  }
  // One tensor has each layer's queries for Q and the experts, and the other those for K and V.
  for (int layer = start; layer < end; ++layer) {
    for (int place = 0; place < 4; ++place) {
      const bool is_for_kv = place == 1 || place == 2;
      m.stack_member(is_for_kv ? "middle_cycle_cross_pass_kv_queries" : "middle_cycle_cross_pass_queries",
                     fmt::format("blk.{}.loop_msg_query.weight", layer), place,
                     [row = 2 * (layer - start) + place / 2](const View& rows) { return rows.pick(0, row); });
    }
  }
}

}  // namespace norma::models
