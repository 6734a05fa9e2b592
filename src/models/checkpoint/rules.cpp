// The rules for tensors that most architectures share.

#include <algorithm>
#include <span>

#include "models/checkpoint.h"

namespace norma::models {
namespace {

std::span<const Mapping::Rule> usual_tensor_rules() {
  static const std::vector<Mapping::Rule> rules{
      {"embed_tokens", "token_embd"},
      {"norm", "output_norm"},
      {"lm_head", "output"},
      {"input_layernorm", "attn_norm"},
      {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},
      {"self_attn.v_proj", "attn_v"},
      {"self_attn.o_proj", "attn_output"},
      {"self_attn.g_proj", "attn_gate"},
      {"self_attn.q_norm", "attn_q_norm"},
      {"self_attn.k_norm", "attn_k_norm"},
      {"self_attn.rotary_emb", ""},
      {"post_attention_layernorm", "ffn_norm"},
      {"mlp.gate_proj", "ffn_gate"},
      {"mlp.up_proj", "ffn_up"},
      {"mlp.down_proj", "ffn_down"},
      {"mlp.gate", "ffn_gate_inp"},
      {"mlp.experts.*.gate_proj", "ffn_gate_exps"},
      {"mlp.experts.*.up_proj", "ffn_up_exps"},
      {"mlp.experts.*.down_proj", "ffn_down_exps"},
      {"mlp.experts.gate_up_proj", "ffn_gate_exps.weight", share_of_rows(0, 2)},
      {"mlp.experts.gate_up_proj", "ffn_up_exps.weight", share_of_rows(1, 2)},
      {"mlp.experts.down_proj", "ffn_down_exps.weight"},
      {"mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
      {"mlp.shared_experts.up_proj", "ffn_up_shexp"},
      {"mlp.shared_experts.down_proj", "ffn_down_shexp"},
      {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
      {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
      {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
      {"mlp.shared_mlp.gate_proj", "ffn_gate_shexp"},
      {"mlp.shared_mlp.up_proj", "ffn_up_shexp"},
      {"mlp.shared_mlp.down_proj", "ffn_down_shexp"},
      {"mlp.router.gate", "ffn_gate_inp"},
      {"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"},
      {"block_sparse_moe.gate", "ffn_gate_inp"},
      {"block_sparse_moe.experts.*.w1", "ffn_gate_exps"},
      {"block_sparse_moe.experts.*.w3", "ffn_up_exps"},
      {"block_sparse_moe.experts.*.w2", "ffn_down_exps"},
  };
  return rules;
}

std::vector<Mapping::Rule> rules_that_read(std::string_view name, std::span<const Mapping::Rule> rules) {
  std::vector<Mapping::Rule> found;
  for (const Mapping::Rule& rule : rules) {
    if (!name.starts_with(rule.from)) continue;
    const std::string_view rest = name.substr(rule.from.size());
    if (rest.empty() || rest == ".weight" || rest == ".bias" || (rule.to.empty() && rest[0] == '.')) {
      found.push_back(rule);
    }
  }
  return found;
}

}  // namespace

void Mapping::tensor(std::string_view from, std::string_view to, Transform transform) {
  rules_.push_back({std::string(from), std::string(to), std::move(transform)});
}

void Mapping::stack_member(std::string_view from, std::string to, int place, Transform transform) {
  rules_.push_back({std::string(from), std::move(to), std::move(transform), false, place});
}

void Mapping::add_one_to_norms() {
  adjust("norm.weight", [](float weight) { return 1 + weight; });
}

void Mapping::pair_adjacent(std::string_view module) {
  const auto interleave_halves = [size = head_size()](const View& rows) -> Arrangement {
    return {rows.shape, {rows.unfold(0, {-1, 2, size / 2}).swap_axes(1, 2)}};
  };
  tensor(fmt::format("{}.q_proj", module), "attn_q", interleave_halves);
  tensor(fmt::format("{}.k_proj", module), "attn_k", interleave_halves);
}

void Mapping::map_gated_shared_expert() {
  set_count("expert_shared_feed_forward_length", (*this)["shared_expert_intermediate_size"]);
  tensor("mlp.shared_expert_gate", "ffn_gate_inp_shexp", [](const View& row) { return row.pick(0, 0); });
}

void Mapping::map_post_norms() {
  tensor("post_attention_layernorm", "post_attention_norm");
  tensor("pre_feedforward_layernorm", "ffn_norm");
  tensor("post_feedforward_layernorm", "post_ffw_norm");
}

bool Mapping::is_model_prefix(std::string_view name) const {
  return std::ranges::count(model_prefixes_, name) > 0;
}

std::optional<int> Mapping::layer_number(std::string_view list, int index) const {
  for (const auto& [name, first] : layer_lists_) {
    if (name == list) return first + index;
  }
  return std::nullopt;
}

std::vector<Mapping::Rule> Mapping::rules_for(std::string_view name) const {
  std::vector<Rule> own = rules_that_read(name, rules_);
  return own.empty() ? rules_that_read(name, usual_tensor_rules()) : own;
}

Mapping::Adjustment Mapping::adjustment_for(std::string_view name) const {
  for (const auto& [ending, adjustment] : adjustments_) {
    if (name.ends_with(ending)) return adjustment;
  }
  return nullptr;
}

}  // namespace norma::models
