// Step 3.5 and 3.7. Each head has a gate, global layers rotate half as many values as local ones, and some
// layers limit both factors of their SwiGLU.

#include <algorithm>

#include "blocks/attention.h"
#include "blocks/shared_experts.h"
#include "blocks/window.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

/// The dense FFN, or with a suffix the shared expert.
Value step35_dense(Builder layer, Value x, int width, std::string_view suffix = "") {
  const Value gate = linear(layer, fmt::format("ffn_gate{}", suffix), x, width);
  const Value up = linear(layer, fmt::format("ffn_up{}", suffix), x, width);
  return linear(layer, fmt::format("ffn_down{}", suffix),
                swiglu_within(layer, "swiglu_clamp_shexp", gate, up), x.width);
}

Value step35_ffn(Builder layer, Value x) {
  if (!has_experts(layer)) return step35_dense(layer, x, layer.size("feed_forward_length"));
  const plan::Route route = with_selection_bias(layer, stated_routing(layer, plan::Route::Score::Sigmoid));
  const Value choices = choose_experts(layer, x, route);
  const auto [gate, up] = experts_gate_and_up(layer, x, choices, layer.size("expert_feed_forward_length"));
  const Value results =
      experts_down(layer, swiglu_within(layer, "swiglu_clamp_exp", gate, up), choices, x.width);
  const Value routed = mix_experts(results, choices).named(layer, "ffn_experts");
  return routed + step35_dense(layer, x, layer.size("expert_shared_feed_forward_length"), "_shexp");
}

Value step35_layer(Builder layer, Value x) {
  const Builder b = layer.root();
  const NormStyle norm = rms_norm(b);
  const Windows windows{.size = b.size("attention.sliding_window")};
  RopeStyle global = rope_style(b, RopeLayout::Halves);
  const RopeStyle local = local_rope(b, global, 10000).unscaled();
  global.rotated /= 2;
  global.divisors = rope_freqs(b, local);

  const Value h = norm(layer, "attn_norm", x);
  const Qkv qkv = project_qkv(layer, h).normed(norm).rotated(windows.is_local(layer) ? local : global);
  const Value attended = attend(qkv, {.mask = windows.mask(layer)});
  x = x + attention_output(layer, gate_whole_heads(layer, "attn_gate", attended, qkv.heads.count, h));
  return x + step35_ffn(layer, norm(layer, "ffn_norm", x));
}

Value describe_step35(Builder b) {
  Value x = embed_tokens(b);
  for (const Builder layer : b.decoder_layers()) x = step35_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x), Presence::Required);
}

/// A setting that has an entry for each layer, and may go on to those that draft.
std::vector<Field> step35_list(const Mapping& m, std::string_view setting) {
  std::vector<Field> entries = m[setting].elements();
  if (std::ssize(entries) < m.layers()) m[setting].refuse("it should have an entry for each layer");
  entries.resize(m.layers());
  return entries;
}

/// The entry of the first of those, which may be absent.
Field step35_mtp_entry(const Mapping& m, std::string_view setting) {
  const std::vector<Field> entries = m[setting].elements();
  return std::ssize(entries) > m.layers() ? entries[m.layers()] : Field();
}

void map_step35_attention(Mapping& m) {
  const std::vector<Field> types = step35_list(m, "layer_types");
  const std::vector<Field> bases = step35_list(m, "rope_theta");
  const std::vector<Field> shares = step35_list(m, "partial_rotary_factors");
  const Field local_heads = m["attention_other_setting.num_attention_heads"];
  std::vector<bool> local;
  std::vector<int> heads;
  double base_of[2] = {10000, 10000};  // Global layers, then local ones.
  for (int i = 0; i < m.layers(); ++i) {
    const bool is_local = types[i].get<std::string_view>() == "sliding_attention";
    const bool is_first = std::ranges::count(local, is_local) == 0;
    if (is_first) base_of[is_local] = bases[i].get<double>();
    if (bases[i].get<double>() != base_of[is_local]) bases[i].refuse();
    if (shares[i].get<double>() != (is_local ? 1 : 0.5)) shares[i].refuse();
    local.push_back(is_local);
    heads.push_back(is_local && local_heads ? local_heads.positive() : m.heads());
  }
  m.set("attention.head_count", heads);
  m.set_count("attention.sliding_window", m["sliding_window"]);
  m.set("attention.sliding_window_pattern", local);
  const bool is_mtp_local = step35_mtp_entry(m, "layer_types").get<std::string_view>("") != "full_attention";
  m.set_for_mtp("attention.sliding_window_pattern", is_mtp_local ? 1 : 0);
  m.set_for_mtp("attention.head_count", is_mtp_local && local_heads ? local_heads.positive() : m.heads());
  m.expect("query_pre_attn_scalar", static_cast<double>(m.head_size()));

  // The file counts the values and divisors of a local layer.
  m.map_rope(m.head_size(), m.head_size() / 2, base_of[0]);
  m.set_count("rope.dimension_count", m.head_size());
  for (Mapping::Table& divisors : m.tables()) divisors.values.resize(m.head_size() / 2, 1);
  m.set_real("rope.freq_base_swa", base_of[1]);
}

void map_step35(Mapping& m) {
  m.assume(R"({"rms_norm_eps": 1e-5, "norm_topk_prob": true})");
  m.alias("num_key_value_heads", "num_attention_groups");
  m.alias("num_experts", "moe_num_experts");
  m.alias("num_experts_per_tok", "moe_top_k");
  m.alias("routed_scaling_factor", "moe_router_scaling_factor");
  m.alias("norm_topk_prob", "norm_expert_weight");
  m.alias("scoring_func", "moe_router_activation");
  m.map_sizes();
  m.map_rms_epsilon();
  m.add_one_to_norms();
  map_step35_attention(m);

  map_routed_and_shared(m, Gating::Sigmoid);
  m.set_count("expert_shared_feed_forward_length", m["share_expert_dim"]);
  for (const auto& [setting, key] :
       {std::pair{"swiglu_limits", "swiglu_clamp_exp"}, {"swiglu_limits_shared", "swiglu_clamp_shexp"}}) {
    if (!m[setting]) continue;
    std::vector<float> limits;
    for (const Field& limit : step35_list(m, setting)) limits.push_back(static_cast<float>(limit.get(0.0)));
    m.set(key, limits);
    m.set_for_mtp(key, step35_mtp_entry(m, setting).get(0.0));
  }
  m.tensor("moe.gate", "ffn_gate_inp");
  m.tensor("moe.router_bias", "exp_probs_b.bias");
  m.tensor("moe.gate_proj", "ffn_gate_exps");
  m.tensor("moe.up_proj", "ffn_up_exps");
  m.tensor("moe.down_proj", "ffn_down_exps");
  m.tensor("share_expert.gate_proj", "ffn_gate_shexp");
  m.tensor("share_expert.up_proj", "ffn_up_shexp");
  m.tensor("share_expert.down_proj", "ffn_down_shexp");
  m.drop("vision_model");
  m.drop("vit_large_projector");
}

}  // namespace

extern const Architecture step35{"step35",
                                 describe_step35,
                                 {map_step35, {"Step3p5ForCausalLM", "Step3p7ForConditionalGeneration"}},
                                 {step35_layer, MtpLayer::Reads::Unnormed}};

}  // namespace norma::models
