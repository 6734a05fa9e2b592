// MiniMax-M3. In its sparse attention, each head of the cache has an indexer head that ranks the blocks of
// keys by their best match. The FFNs have gpt-oss's gate, and after the first layers routed and shared
// experts.

#include "blocks/arithmetic.h"
#include "blocks/attention.h"
#include "blocks/custom_glu.h"
#include "blocks/shared_experts.h"
#include "models/architecture.h"
#include "models/checkpoint/deepseek.h"

namespace norma::models {
namespace {

using namespace blocks;

Value minimax_m3_blocks(Builder layer, Value x, const NormStyle& norm, const RopeStyle& rope) {
  const int size = layer.size("attention.indexer.key_length");
  const Heads heads = Heads{layer.size("attention.indexer.head_count"), 1, size, size}.checked();
  const auto project = [&](std::string_view name, std::string_view norm_name, int count) {
    return rope(norm.per_head(layer, norm_name, linear(layer, name, x, count * size), size), size);
  };
  const Value q = project("indexer.q_proj", "indexer.q_norm", heads.count);
  const Value k = project("indexer.k_proj", "indexer.k_norm", 1);
  const int block = layer.size("attention.indexer.block_size");
  const int all = (layer.context() - 1) / block + 1;
  const plan::RankBlocks op{heads.count, block, std::min(layer.count("attention.indexer.local_blocks"), all)};
  return rank_blocks(op, q, k, std::min(layer.size("attention.indexer.top_k"), all)).named(layer, "indexer");
}

Value minimax_m3_attention(Builder layer, Value x, const NormStyle& norm, const RopeStyle& rope) {
  const Value dense = attend(project_qkv(layer, x).normed(norm).rotated(rope));
  if (!layer.flag("attention.indexer.types").value_or(!is_leading_dense(layer))) return dense;
  return narrowed_to_ranked(minimax_m3_blocks(layer, x, norm, rope), dense).named(layer, "attn");
}

Value minimax_m3_ffn(Builder layer, Value x) {
  const CustomGlu swiglu = [=](Value gate, Value up) { return shifted_swiglu(layer, gate, up); };
  if (is_leading_dense(layer)) return custom_ffn(layer, x, swiglu, layer.size("feed_forward_length"));
  const plan::Route route = with_selection_bias(layer, stated_routing(layer, plan::Route::Score::Sigmoid));
  const Value routed = custom_experts(layer, x, choose_experts(layer, x, route), swiglu);
  const int shared = counted_shared_width(layer);
  return shared == 0 ? routed : routed + custom_ffn(layer, x, swiglu, shared, "_shexp");
}

Value describe_minimax_m3(Builder b) {
  const NormStyle norm = rms_norm(b);
  const RopeStyle rope = rope_style(b, RopeLayout::Halves);

  Value x = embed_tokens(b);
  for (const Builder layer : b.layers()) {
    x = x + attention_output(layer, minimax_m3_attention(layer, norm(layer, "attn_norm", x), norm, rope));
    x = x + minimax_m3_ffn(layer, norm(layer, "ffn_norm", x));
  }
  return head(b, norm(b, "output_norm", x));
}

/// The published settings are in "sparse_attention_config", and transformers saves them under other names.
void map_minimax_m3_indexer(Mapping& m) {
  const Field sparse = m["sparse_attention_config"];
  const auto setting = [&](std::string_view published, std::string_view saved) {
    return sparse[published].otherwise(m[saved]);
  };
  m.set_count("attention.indexer.head_count", setting("sparse_num_index_heads", "index_n_heads"));
  m.set_count("attention.indexer.key_length", setting("sparse_index_dim", "index_head_dim"));
  m.set_count("attention.indexer.top_k", setting("sparse_topk_blocks", "index_topk_blocks"));
  m.set_count("attention.indexer.block_size", setting("sparse_block_size", "index_block_size"));
  m.set_count("attention.indexer.local_blocks",
              setting("sparse_local_block", "index_local_blocks").get<int>());
  std::vector<bool> is_sparse;
  for (const Field& flag : sparse["sparse_attention_freq"].elements())
    is_sparse.push_back(flag.get<int>() != 0);
  m.set("attention.indexer.types", m["layer_types"] || is_sparse.empty() ? m.local_layers(1) : is_sparse);
  for (const char* part : {"q_proj", "k_proj", "q_norm", "k_norm"}) {
    for (const char* module : {"index_", "indexer."})
      m.tensor(fmt::format("self_attn.{}{}", module, part), fmt::format("indexer.{}", part));
  }
}

void map_minimax_m3_ffns(Mapping& m) {
  m.expect("swiglu_alpha", 1.702);
  m.expect("swiglu_limit", 7.0);
  m.expect<std::string_view>("scoring_func", "sigmoid");
  m.map_experts();
  const int width = m["intermediate_size"].positive();
  const Field shared = m["shared_intermediate_size"];
  if (shared.positive() % width != 0) shared.refuse("it should be a multiple of 'intermediate_size'");
  const std::vector<Field> routes = m["moe_layer_freq"].elements();
  const auto first_routed =
      std::ranges::find_if(routes, [](const Field& flag) { return flag.get<int>() != 0; });
  m.set_count("leading_dense_block_count",
              m["mlp_layer_types"] ? m.dense_layers() : static_cast<int>(first_routed - routes.begin()));
  m.set_count("feed_forward_length", m["dense_intermediate_size"]);
  m.set_count("expert_feed_forward_length", width);
  m.set_count("expert_shared_count", shared.positive() / width);
  m.set_count("expert_gating_func", static_cast<int>(Gating::Sigmoid));
  m.set("expert_weights_norm", true);
  m.set_real("expert_weights_scale", m["routed_scaling_factor"]);

  m.tensor("block_sparse_moe.e_score_correction_bias", "exp_probs_b.bias");
  for (const char* part : {"gate", "up", "down"})
    m.tensor(fmt::format("block_sparse_moe.shared_experts.{}_proj", part), fmt::format("ffn_{}_shexp", part));
  for (const auto& [module, suffix] : {std::pair{"mlp", ""}, {"mlp.shared_experts", "_shexp"}}) {
    const std::string fused = fmt::format("{}.gate_up_proj", module);
    m.tensor(fused, fmt::format("ffn_gate{}", suffix), share_of_rows(0, 2));
    m.tensor(fused, fmt::format("ffn_up{}", suffix), share_of_rows(1, 2));
  }
}

void map_minimax_m3(Mapping& m) {
  m.assume(R"({"rope_theta": 5e6, "routed_scaling_factor": 2, "index_n_heads": 4, "index_head_dim": 128,
               "index_topk_blocks": 16, "index_block_size": 128, "index_local_blocks": 1})");
  m.map_sizes();
  m.map_rms_epsilon();
  if (!m.rope_setting("partial_rotary_factor")) m.expect("rotary_dim", m.head_size());
  m.map_rope();
  map_minimax_m3_indexer(m);
  map_minimax_m3_ffns(m);
  m.add_one_to_norms();
  for (const char* part : {"vision_tower", "multi_modal_projector", "patch_merge_mlp"}) m.drop(part);
}

}  // namespace

extern const Architecture minimax_m3{
    "minimax-m3",
    describe_minimax_m3,
    {map_minimax_m3,
     {"MiniMaxM3SparseForCausalLM", "MiniMaxM3SparseForConditionalGeneration", "MiniMaxM3VLForCausalLM"}}};

}  // namespace norma::models
