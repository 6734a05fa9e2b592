#pragma once

// Models of published shapes and weight types, whose weights are zeros that take up no memory.

#include <fmt/core.h>

#include "base/os/memory.h"
#include "support/fixtures.h"

namespace norma::testing {

class LargeModel {
 public:
  using Type = gguf::TensorType;

  explicit LargeModel(std::string architecture) : architecture_(std::move(architecture)) {
    metadata_.set("general.architecture", architecture_);
    key("attention.layer_norm_rms_epsilon", 1e-5f);
  }

  void key(std::string_view name, const auto& value) {
    metadata_.set(fmt::format("{}.{}", architecture_, name), value);
  }

  void sizes(std::initializer_list<std::pair<const char*, uint32_t>> all) {
    for (const auto& [name, size] : all) key(name, size);
  }

  void tensor(std::string name, Type type, gguf::Shape shape) {
    const size_t bytes = gguf::tensor_bytes(type, shape);
    const std::byte* data = memory_->emplace_back(os::map_zeros(bytes)).get();
    tensors_.push_back({std::move(name), type, std::move(shape), {data, bytes}});
  }

  void tensors(int layer, Type type, std::initializer_list<std::pair<const char*, gguf::Shape>> all) {
    for (const auto& [name, shape] : all) tensor(fmt::format("blk.{}.{}", layer, name), type, shape);
  }

  plan::Plan plan(int context) const {
    const gguf::File any(fixture_folder() / "llama.gguf");
    return models::describe(std::make_shared<gguf::File>(any.with(metadata_, tensors_, memory_)), context);
  }

 private:
  std::string architecture_;
  gguf::Metadata metadata_;
  std::vector<gguf::Tensor> tensors_;
  std::shared_ptr<std::vector<os::Mapping>> memory_ = std::make_shared<std::vector<os::Mapping>>();
};

/// About as in Q4_K_M.
inline LargeModel qwen36_35b_a3b() {
  using enum gguf::TensorType;
  LargeModel model("qwen35moe");
  model.sizes({{"context_length", 262144},
               {"block_count", 40},
               {"embedding_length", 2048},
               {"vocab_size", 248320},
               {"attention.head_count", 16},
               {"attention.head_count_kv", 2},
               {"attention.key_length", 256},
               {"attention.value_length", 256},
               {"expert_count", 256},
               {"expert_used_count", 8},
               {"rope.dimension_count", 64},
               {"ssm.conv_kernel", 4},
               {"ssm.state_size", 128},
               {"ssm.inner_size", 4096},
               {"ssm.group_count", 16},
               {"ssm.time_step_rank", 32},
               {"expert_feed_forward_length", 512},
               {"expert_shared_feed_forward_length", 512},
               {"full_attention_interval", 4}});
  model.key("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  model.tensor("token_embd.weight", Q4_K, {2048, 248320});
  model.tensor("output.weight", Q6_K, {2048, 248320});
  model.tensor("output_norm.weight", F32, {2048});
  for (int layer = 0; layer < 40; ++layer) {
    model.tensors(layer, F32,
                  {{"attn_norm.weight", {2048}},
                   {"post_attention_norm.weight", {2048}},
                   {"ffn_gate_inp.weight", {2048, 256}},
                   {"ffn_gate_inp_shexp.weight", {2048}}});
    model.tensors(layer, Q4_K,
                  {{"ffn_gate_exps.weight", {2048, 512, 256}},
                   {"ffn_up_exps.weight", {2048, 512, 256}},
                   {"ffn_gate_shexp.weight", {2048, 512}},
                   {"ffn_up_shexp.weight", {2048, 512}}});
    model.tensors(layer, layer % 2 == 0 ? Q4_K : Q6_K,
                  {{"ffn_down_exps.weight", {512, 2048, 256}}, {"ffn_down_shexp.weight", {512, 2048}}});
    if (layer % 4 == 3) {
      model.tensors(layer, Q4_K,
                    {{"attn_q.weight", {2048, 8192}},
                     {"attn_k.weight", {2048, 512}},
                     {"attn_v.weight", {2048, 512}},
                     {"attn_output.weight", {4096, 2048}}});
      model.tensors(layer, F32, {{"attn_q_norm.weight", {256}}, {"attn_k_norm.weight", {256}}});
      continue;
    }
    model.tensors(layer, Q4_K,
                  {{"attn_qkv.weight", {2048, 8192}},
                   {"attn_gate.weight", {2048, 4096}},
                   {"ssm_beta.weight", {2048, 32}},
                   {"ssm_alpha.weight", {2048, 32}},
                   {"ssm_out.weight", {4096, 2048}}});
    model.tensors(layer, F32,
                  {{"ssm_conv1d.weight", {4, 8192}},
                   {"ssm_dt.bias", {32}},
                   {"ssm_a", {32}},
                   {"ssm_norm.weight", {128}}});
  }
  return model;
}

inline LargeModel gpt_oss_120b() {
  using enum gguf::TensorType;
  LargeModel model("gpt-oss");
  model.sizes({{"context_length", 131072},
               {"block_count", 36},
               {"embedding_length", 2880},
               {"vocab_size", 201088},
               {"attention.head_count", 64},
               {"attention.head_count_kv", 8},
               {"attention.key_length", 64},
               {"attention.value_length", 64},
               {"expert_count", 128},
               {"expert_used_count", 4},
               {"expert_feed_forward_length", 2880},
               {"attention.sliding_window", 128}});
  for (const char* name : {"token_embd.weight", "output.weight"}) model.tensor(name, Q8_0, {2880, 201088});
  model.tensor("output_norm.weight", F32, {2880});
  for (int layer = 0; layer < 36; ++layer) {
    model.tensors(layer, Q8_0,
                  {{"attn_q.weight", {2880, 4096}},
                   {"attn_k.weight", {2880, 512}},
                   {"attn_v.weight", {2880, 512}},
                   {"attn_output.weight", {4096, 2880}}});
    model.tensors(layer, MXFP4,
                  {{"ffn_gate_exps.weight", {2880, 2880, 128}},
                   {"ffn_up_exps.weight", {2880, 2880, 128}},
                   {"ffn_down_exps.weight", {2880, 2880, 128}}});
    model.tensors(layer, F32,
                  {{"attn_norm.weight", {2880}},
                   {"post_attention_norm.weight", {2880}},
                   {"attn_sinks.weight", {64}},
                   {"attn_q.bias", {4096}},
                   {"attn_k.bias", {512}},
                   {"attn_v.bias", {512}},
                   {"attn_output.bias", {2880}},
                   {"ffn_gate_inp.weight", {2880, 128}},
                   {"ffn_gate_inp.bias", {128}},
                   {"ffn_gate_exps.bias", {2880, 128}},
                   {"ffn_up_exps.bias", {2880, 128}},
                   {"ffn_down_exps.bias", {2880, 128}}});
  }
  return model;
}

}  // namespace norma::testing
