#include "models/checkpoint/recurrent.h"

#include <cmath>
#include <set>

#include "base/error.h"

namespace norma::models {
namespace {

/// The graphs do not clamp the steps.
void expect_unlimited_steps(const Mapping& m) {
  const auto limits = m["time_step_limit"].elements();
  if (limits.empty()) return;
  // transformers writes an infinity as an object.
  if (limits.size() != 2 || limits[0].get<double>() != 0 ||
      (!limits[1].is_object() && limits[1].get<double>() < 1e9)) {
    m["time_step_limit"].refuse();
  }
}

}  // namespace

void map_attention_layers(Mapping& m, int kv_heads, const std::function<bool(int layer)>& attends) {
  std::vector<int32_t> counts(m.layers());
  for (int i = 0; i < std::ssize(counts); ++i) counts[i] = attends(i) ? kv_heads : 0;
  m.set("attention.head_count_kv", counts);
}

void map_attention_layers(Mapping& m, int kv_heads, std::string_view list, int first) {
  if (!m["layer_types"] && m[list]) {
    std::set<int> numbers;
    for (const auto& number : m[list].elements()) numbers.insert(number.get<int>());
    return map_attention_layers(m, kv_heads, [&](int layer) { return numbers.contains(first + layer); });
  }
  const auto types = m["layer_types"].elements();
  if (std::ssize(types) != m.layers()) m["layer_types"].refuse("it should have an entry for each layer");
  map_attention_layers(m, kv_heads, [&](int layer) {
    const auto type = types[layer].get<std::string_view>();
    return type == "attention" || type == "full_attention" || type == "sliding_attention" ||
           type == "indexed_attention";
  });
}

int mapped_kv_heads(const Mapping& m) {
  return m.metadata().get<int>(fmt::format("{}.attention.head_count_kv", m.architecture()));
}

Arrangement without_input_axis(const View& tensor) {
  return tensor.shape.size() == 3 ? tensor.unfold(1, {1}).pick(1, 0) : tensor;
}

void map_mamba_mixer(Mapping& m, std::string_view module, const MambaSizes& sizes) {
  if (sizes.inner > 1 << 24) fail("the configuration gives its state space layers {} channels", sizes.inner);
  m.set_count("ssm.inner_size", static_cast<int>(sizes.inner));
  m.set_count("ssm.state_size", sizes.state);
  m.set_count("ssm.conv_kernel", sizes.taps);
  m.set_count("ssm.time_step_rank", sizes.rank_or_heads);

  const auto tensor = [&](std::string_view from, std::string_view to, Transform transform = {}) {
    m.tensor(fmt::format("{}.{}", module, from), to, std::move(transform));
  };
  tensor("conv1d", "ssm_conv1d", without_input_axis);
  m.adjust("ssm_a", [](float logarithm) { return -std::exp(logarithm); });
  if (sizes.groups == 0) {
    tensor("x_proj", "ssm_x");
    tensor("dt_proj", "ssm_dt");
    tensor("dt_layernorm", "ssm_dt_norm");
    tensor("b_layernorm", "ssm_b_norm");
    tensor("c_layernorm", "ssm_c_norm");
    tensor("A_log", "ssm_a");
    tensor("D", "ssm_d");
  } else {
    expect_unlimited_steps(m);
    m.set_count("ssm.group_count", sizes.groups);
    const auto as_column = [](const View& values) { return values.unfold(0, {-1, 1}); };
    tensor("dt_bias", "ssm_dt.bias");
    tensor("A_log", "ssm_a", as_column);
    tensor("D", "ssm_d", as_column);
    tensor("norm", "ssm_norm",
           [groups = sizes.groups](const View& gains) { return gains.unfold(0, {groups, -1}); });
  }
  // A model that scales its projections has given them rules of its own.
  if (!m.rules_for(fmt::format("{}.in_proj", module)).empty()) return;
  tensor("in_proj", "ssm_in");
  tensor("out_proj", "ssm_out");
}

MambaSizes bamba_sizes(const Mapping& m) {
  return {
      .inner = m["mamba_d_ssm"] ? m["mamba_d_ssm"].positive() : int64_t{m["mamba_expand"].get(2)} * m.width(),
      .state = m["mamba_d_state"].positive(),
      .taps = m["mamba_d_conv"].positive(),
      .rank_or_heads = m["mamba_n_heads"].positive(),
      .groups = m["mamba_n_groups"].positive()};
}

int mamba_rank(const Mapping& m, std::string_view setting) {
  return !m[setting] || m[setting].is_string() ? (m.width() + 15) / 16 : m[setting].positive();
}

void map_jamba_names(Mapping& m) {
  m.tensor("pre_ff_layernorm", "ffn_norm");
  m.tensor("final_layernorm", "output_norm");
  m.tensor("feed_forward.gate_proj", "ffn_gate");
  m.tensor("feed_forward.up_proj", "ffn_up");
  m.tensor("feed_forward.down_proj", "ffn_down");
}

void map_kda(Mapping& m, std::string_view module, int head_size, int taps) {
  m.set_count("kda.head_dim", head_size);
  m.set_count("ssm.conv_kernel", taps);
  for (const auto& [from, to] : {std::pair{"q_conv1d", "ssm_conv1d_q"},
                                 {"k_conv1d", "ssm_conv1d_k"},
                                 {"v_conv1d", "ssm_conv1d_v"},
                                 {"b_proj", "ssm_beta"},
                                 {"dt_bias", "ssm_dt.bias"},
                                 {"o_norm", "ssm_norm"}}) {
    m.tensor(fmt::format("{}.{}", module, from), to);
  }
}

void map_kda_experts(Mapping& m) {
  if (!m["num_experts_per_tok"]) m.alias("num_experts_per_tok", "num_experts_per_token");
  m.map_experts();
  m.set_count("leading_dense_block_count", m.dense_layers());
  m.set_count("expert_shared_count", m["num_shared_experts"].otherwise(m["n_shared_experts"]).get(1));
  m.set_real("expert_weights_scale", m["routed_scaling_factor"]);
  m.set_count("expert_gating_func", 2);
  m.set_count("expert_group_count", m["n_group"].otherwise(m["num_expert_group"]).get(1));
  m.set_count("expert_group_used_count", m["topk_group"].get(1));
}

}  // namespace norma::models
