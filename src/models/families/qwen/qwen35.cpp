// Qwen3-Next, and Qwen 3.5 and its successors. Most layers are gated delta nets, and the rest gated
// attention.

#include "models/families/qwen/qwen35.h"

#include <cmath>

#include "blocks/attention.h"
#include "blocks/delta_net.h"
#include "blocks/image_rows.h"
#include "blocks/shared_experts.h"
#include "models/architecture.h"

namespace norma::models {
namespace {

using namespace blocks;

struct QwenHybrid {
  RopeStyle rope;
  Value (*recurrence)(Builder layer, Value x, const NormStyle& norm);
  Value (*ffn)(Builder layer, Value x);
};

Value qwen_hybrid_layer(Builder layer, Value x, const QwenHybrid& parts) {
  const NormStyle norm = rms_norm(layer);
  const Value h = norm(layer, "attn_norm", x);
  x = x + (qwen35_is_recurrent(layer) ? parts.recurrence(layer, h, norm)
                                      : qwen35_attention(layer, h, norm, parts.rope));
  return x + parts.ffn(layer, norm(layer, "post_attention_norm", x));
}

Value qwen35_layer(Builder layer, Value x) {
  return qwen_hybrid_layer(layer, x,
                           {multimodal_rope(layer.root(), RopeAxes::Interleaved), delta_net, swiglu_ffn});
}

Value qwen35moe_layer(Builder layer, Value x) {
  return qwen_hybrid_layer(layer, x,
                           {multimodal_rope(layer.root(), RopeAxes::Interleaved), delta_net, qwen35_experts});
}

Value qwen3next_layer(Builder layer, Value x) {
  return qwen_hybrid_layer(layer, x,
                           {rope_style(layer.root(), RopeLayout::Halves), grouped_delta_net, qwen35_experts});
}

Value clover_moe_layer(Builder layer, Value x) {
  const auto experts = [](Builder owner, Value h) {
    if (owner.count("expert_shared_count") > 0) return qwen35_experts(owner, h);
    return qwen_experts(owner, h, renormalised_top_experts(owner));
  };
  const auto recurrence = [](Builder owner, Value h, const NormStyle& norm) {
    return gated_delta_net(owner, h, norm, Activation::Silu, published_length_epsilon);
  };
  return qwen_hybrid_layer(layer, x, {rope_style(layer.root(), RopeLayout::Halves), recurrence, experts});
}

Value qwen_hybrid(Builder b, Value (*describe_layer)(Builder, Value)) {
  Value x = ImageRows(b).among(embed_tokens(b));
  for (const Builder layer : b.decoder_layers()) x = describe_layer(layer, x);
  return head(b, rms_norm(b)(b, "output_norm", x));
}

Value describe_qwen35(Builder b) {
  b.ignore("cls.output.");  // It projects embeddings, and has no part in the logits.
  return qwen_hybrid(b, qwen35_layer);
}

Value describe_qwen35moe(Builder b) { return qwen_hybrid(b, qwen35moe_layer); }
Value describe_qwen3next(Builder b) { return qwen_hybrid(b, qwen3next_layer); }
Value describe_clover_moe(Builder b) { return qwen_hybrid(b, clover_moe_layer); }

/// All but the tensors whose order differs between the two kinds of delta net.
void map_qwen_hybrid(Mapping& m) {
  m.assume(R"({"partial_rotary_factor": 0.25, "full_attention_interval": 4})");
  m.map_sizes();
  m.map_rms_epsilon();
  m.map_rope();
  m.expect_activation("silu");
  m.set("attention.recurrent_layers", m.local_layers(m["full_attention_interval"].positive()));
  m.set_for_mtp("attention.recurrent_layers", 0);

  const int64_t size = m["linear_key_head_dim"].positive();
  m.expect("linear_value_head_dim", size);
  m.set_count("ssm.conv_kernel", m["linear_conv_kernel_dim"]);
  m.set_count("ssm.state_size", m["linear_key_head_dim"]);
  m.set_count("ssm.group_count", m["linear_num_key_heads"]);
  m.set_count("ssm.time_step_rank", m["linear_num_value_heads"]);
  m.set("ssm.inner_size", static_cast<uint32_t>(m["linear_num_value_heads"].positive() * size));

  m.tensor("linear_attn.norm", "ssm_norm");
  m.tensor("post_attention_layernorm", "post_attention_norm");
  m.adjust("ssm_a", [](float logarithm) { return -std::exp(logarithm); });
  m.adjust("ssm_norm.weight", nullptr);  // Alone among the norms, its gain is w.
  m.add_one_to_norms();
  m.drop("visual");
  m.drop("mtp");
}

/// transformers keeps together the value heads that share a key head. In GGUF, key heads take turns.
void map_qwen35(Mapping& m) {
  map_qwen_hybrid(m);
  m.map_rope_axes();
  const int key_heads = m["linear_num_key_heads"].positive();
  const int heads = m["linear_num_value_heads"].positive();
  const int64_t size = m["linear_key_head_dim"].positive();

  // Reorders an axis from `first` on.
  const auto in_turns = [=](size_t axis, int64_t first = 0) {
    return [=](const View& tensor) {
      const View values = tensor.slice(axis, first, tensor.size(axis) - first);
      Arrangement result{tensor.shape,
                         {values.unfold(axis, {key_heads, heads / key_heads, -1}).swap_axes(axis, axis + 1)}};
      if (first > 0) result.parts.insert(result.parts.begin(), tensor.slice(axis, 0, first));
      return result;
    };
  };
  const auto after_keys = in_turns(0, 2 * size * key_heads);
  m.tensor("linear_attn.in_proj_qkv", "attn_qkv", after_keys);
  m.tensor("linear_attn.conv1d", "ssm_conv1d", [=](const View& taps) { return after_keys(taps.pick(1, 0)); });
  m.tensor("linear_attn.in_proj_z", "attn_gate", in_turns(0));
  m.tensor("linear_attn.in_proj_a", "ssm_alpha", in_turns(0));
  m.tensor("linear_attn.in_proj_b", "ssm_beta", in_turns(0));
  m.tensor("linear_attn.dt_bias", "ssm_dt.bias", in_turns(0));
  m.tensor("linear_attn.A_log", "ssm_a", in_turns(0));
  m.tensor("linear_attn.out_proj", "ssm_out", in_turns(1));
}

void map_qwen3next(Mapping& m) {
  map_qwen_hybrid(m);
  m.map_experts();
  m.map_gated_shared_expert();
  m.expect("norm_topk_prob", true);

  // Each key head has the rows of its query and key, and then those of its values and their gates.
  const int key_heads = m["linear_num_key_heads"].positive();
  const int64_t size = m["linear_key_head_dim"].positive();
  const int64_t values = size * (m["linear_num_value_heads"].positive() / key_heads);
  const auto part = [=](const View& rows, int64_t first, int64_t count) {
    return rows.unfold(0, {key_heads, 2 * (size + values)}).slice(1, first, count);
  };
  m.tensor("linear_attn.in_proj_qkvz", "attn_qkv", [=](const View& rows) {
    const std::vector parts{part(rows, 0, size), part(rows, size, size), part(rows, 2 * size, values)};
    return Arrangement{{key_heads * (2 * size + values), rows.size(1)}, parts};
  });
  m.tensor("linear_attn.in_proj_qkvz", "attn_gate", [=](const View& rows) {
    const std::vector parts{part(rows, 2 * size + values, values)};
    return Arrangement{{key_heads * values, rows.size(1)}, parts};
  });
  m.tensor("linear_attn.conv1d", "ssm_conv1d", [](const View& taps) { return taps.pick(1, 0); });
  m.tensor("linear_attn.in_proj_ba", "ssm_ba");
  m.tensor("linear_attn.dt_bias", "ssm_dt.bias");
  m.tensor("linear_attn.A_log", "ssm_a");
  m.tensor("linear_attn.out_proj", "ssm_out");
}

}  // namespace

Value qwen35_attention(Builder layer, Value x, const NormStyle& norm, const RopeStyle& rope,
                       std::optional<Value> selection) {
  const Heads heads = heads_of(layer);
  const int size = heads.key_size;
  // Each head's query is followed by its gate.
  const Qkv projected = project_qkv(layer, x, {2 * heads.count, heads.kv_count, size, heads.value_size});
  const Qkv qkv{layer, heads, slice(projected.q, 0, size, heads.count), projected.k, projected.v};
  Value attended = attend(qkv.normed(norm).rotated(rope));
  if (selection) attended = narrowed_to(*selection, attended).named(layer, "attn");
  return attention_output(layer,
                          glu(Activation::Sigmoid, slice(projected.q, size, size, heads.count), attended));
}

bool qwen35_is_recurrent(Builder layer) {
  if (is_mtp_layer(layer)) return false;
  if (const auto listed = layer.flag("attention.recurrent_layers")) return *listed;
  return (layer.index() + 1) % layer.size("full_attention_interval", 4) != 0;
}

Value qwen35_experts(Builder layer, Value x) {
  const Value routed = qwen_experts(layer, x, renormalised_top_experts(layer));
  return routed + gated_shared_expert(layer, x);
}

void map_qwen35moe(Mapping& m) {
  map_qwen35(m);
  m.map_experts();
  m.map_gated_shared_expert();
}

extern const Architecture clover_moe{"clover_moe", describe_clover_moe};
extern const Architecture qwen35{"qwen35",
                                 describe_qwen35,
                                 {map_qwen35, {"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration"}},
                                 {qwen35_layer}};
extern const Architecture qwen35moe{
    "qwen35moe",
    describe_qwen35moe,
    {map_qwen35moe, {"Qwen3_5MoeForCausalLM", "Qwen3_5MoeForConditionalGeneration"}},
    {qwen35moe_layer}};
extern const Architecture qwen3next{
    "qwen3next", describe_qwen3next, {map_qwen3next, {"Qwen3NextForCausalLM"}}, {qwen3next_layer}};

}  // namespace norma::models
