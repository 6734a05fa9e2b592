// What the fixtures of latent attention and the delta net cannot show.

#include "gguf/writer.h"
#include "support/architectures.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace norma::testing {
namespace {

plan::Plan plan_of_file(const gguf::Metadata& metadata, std::span<const gguf::Tensor> tensors) {
  const Scratch scratch;
  gguf::write_file(scratch / "model.gguf", metadata, tensors);
  return models::describe(std::make_shared<gguf::File>(scratch / "model.gguf"), Fixture::context);
}

/// A deepseek2 of a published depth and vocabulary, with plain queries, whose last layer is routed.
plan::Plan deepseek2_of_size(uint32_t layers, int vocabulary, uint32_t claimed_query_rank) {
  const Fixture fixture("deepseek2-26-layers");
  gguf::Metadata metadata = fixture.file->metadata();
  metadata.set("deepseek2.block_count", layers);
  metadata.set("deepseek2.leading_dense_block_count", layers - 1);
  metadata.set("deepseek2.attention.q_lora_rank", claimed_query_rank);

  constexpr auto half = gguf::TensorType::F16;
  const gguf::Shape shape{metadata.get<int>("deepseek2.embedding_length"), vocabulary};
  const std::vector<std::byte> zeros(gguf::tensor_bytes(half, shape));
  std::vector<gguf::Tensor> tensors{{"token_embd.weight", half, shape, zeros},
                                    *fixture.file->find("output_norm.weight")};
  for (uint32_t layer = 0; layer < layers; ++layer) {
    const std::string source = layer + 1 < layers ? "blk.0." : "blk.25.";
    for (gguf::Tensor tensor : fixture.file->tensors()) {
      if (!tensor.name.starts_with(source)) continue;
      tensor.name.replace(0, source.size(), fmt::format("blk.{}.", layer));
      tensors.push_back(tensor);
    }
  }
  return plan_of_file(metadata, tensors);
}

TEST(Deepseek2, TheSizesOfGlmLiteRouteBySigmoid) {
  const auto score = [](uint32_t layers, int vocabulary) {
    const plan::Plan plan = deepseek2_of_size(layers, vocabulary, 0);
    const auto choices =
        std::ranges::find(plan.nodes, fmt::format("blk.{}.ffn_choices", layers - 1), &plan::Node::name);
    return std::get<plan::Route>(choices->op).score;
  };
  EXPECT_EQ(score(47, 154880), plan::Route::Score::Sigmoid);
  EXPECT_EQ(score(48, 154880), plan::Route::Score::Sigmoid);
  EXPECT_EQ(score(46, 154880), plan::Route::Score::Softmax);
  EXPECT_EQ(score(47, 154881), plan::Route::Score::Softmax);
}

TEST(Deepseek2, TheSizesOfKananaHavePlainQueriesWhateverTheKeySays) {
  EXPECT_NO_THROW(deepseek2_of_size(48, 128256, 10));
  EXPECT_THAT([] { deepseek2_of_size(48, 128257, 10); }, FailsWith("no tensor 'blk.0.attn_q_a.weight'"));
  EXPECT_THAT([] { deepseek2_of_size(47, 128256, 10); }, FailsWith("no tensor 'blk.0.attn_q_a.weight'"));
}

TEST(SpecialLayers, ImpossibleKeysAreRefused) {
  struct Case {
    std::string architecture;
    std::string key;
    gguf::Value value;
    std::string message;
  };
  const std::vector<Case> cases{
      {"deepseek2", "attention.key_length_mla", 5U, "RoPE rotates 6 values, but a head has 5"},
      {"deepseek2", "attention.key_length_mla", 1U << 24, "'blk.0.attn_q_b.weight' has shape"},
      {"deepseek2", "attention.temperature_scale", 0.1f, "no key 'deepseek2.attention.temperature_length'"},
      {"deepseek2", "nextn_predict_layers", 2U, "0 layers"},
      {"deepseek32", "expert_gating_func", 0U, "'deepseek32.expert_gating_func'"},
      {"deepseek32", "attention.indexer.head_count", 1U << 24, "heads of size 64 are not possible"},
      {"deepseek32", "attention.indexer.top_k", 0U, "'deepseek32.attention.indexer.top_k' is 0"},
      {"deepseek32", "attention.causal", false, "'deepseek32.attention.causal'"},
      {"glm-dsa", "attention.indexer.types", std::vector{false, true}, "first layer reuse a selection"},
      {"glm-dsa", "attention.indexer.types", std::vector<bool>{true}, "no entry for layer 1"},
      {"qwen35", "full_attention_interval", 0U, "'qwen35.full_attention_interval' is 0"},
      {"qwen35", "rope.dimension_sections", std::vector{0, 0, 0, 0}, "must hold 4 sizes"},
      {"qwen35", "rope.dimension_sections", std::vector{1, 2}, "must hold 4 sizes"},
      {"qwen35", "ssm.inner_size", 21U, "a delta net of width 21"},
      {"qwen4exp", "ple.head_offsets", std::vector{0, 11, 24, 46},
       "64 rows, but a head needs 19 from row 46"},
      {"qwen4exp", "ple.head_vocab_sizes", std::vector{11, 0, 17, 19}, "a head needs 0 from row 11"},
      {"qwen4exp", "ple.ngram_size", 4U, "do not list 4 multipliers and 6 heads"},
      {"qwen4exp", "ple.eos_token_id", 48U, "token 48, which is not in its vocabulary"},
      {"qwen4exp", "ple.layers", std::vector{0, 1}, "more than one layer"},
      {"qwen4exp", "attention.indexer.top_k", 6U, "6 keys in blocks of 4"},
      {"glm5-next", "attention.indexer.kpool_select_tail", false, "leaves the first tokens no keys"},
      {"kimi-k31", "attention.indexer.types", std::vector{false, false, true}, "reuse a selection"},
  };
  for (const Case& bad : cases) {
    const Fixture fixture(bad.architecture);
    gguf::Metadata metadata = fixture.file->metadata();
    metadata.set(bad.architecture + "." + bad.key, bad.value);
    EXPECT_THAT([&] { plan_of_file(metadata, fixture.file->tensors()); }, FailsWith(bad.message)) << bad.key;
  }
}

}  // namespace
}  // namespace norma::testing
