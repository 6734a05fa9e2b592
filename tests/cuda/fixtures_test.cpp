#include "backends/cuda/device.h"
#include "cuda/rig.h"
#include "support/architectures.h"
#include "support/draft_heads.h"
#include "support/publishers_plans.h"

namespace norma::testing {
namespace {

/// As on the CPU.
constexpr double fixture_tolerance = 1e-4;

class CudaFixture : public ::testing::TestWithParam<std::string> {
 protected:
  Fixture fixture{GetParam()};
  plan::Plan plan = fixture.plan();
  plan::BackendOptions options = exact_options();
};

/// One prompt goes in slabs. A few tokens among others, and one alone, take the narrow kernel.
TEST_P(CudaFixture, MatchesTheOracleAndHasTheSameBitsInOtherBatches) {
  const cuda::Device device;
  if (!std::ranges::all_of(plan.nodes, [&](const plan::Node& node) { return device.supports(node.op); }))
    GTEST_SKIP() << "some of its nodes are left to the CPU";
  const std::span<const Token> tokens = fixture.tokens;
  options.batch_size = std::max(64, static_cast<int>(tokens.size()));
  const plan::Floats logits =
      in_steps(*cuda::compile_on(runtime_of(Gpu::First), plan, options), options, tokens, {});
  EXPECT_LT(largest_difference(fixture.as_recorded(logits), fixture.logits), fixture_tolerance);

  const auto backend = cuda::compile_on(runtime_of(Gpu::Second), plan, options);
  if (is_encoder(plan)) {
    EXPECT_EQ(among_other_texts(*backend, options, tokens), logits);
    return;
  }
  const std::vector pages{pages_of(1, options), pages_of(2, options)};
  const auto rows = [&](size_t first, size_t count) {
    return std::span(logits).subspan(first * plan.vocabulary_size, count * plan.vocabulary_size);
  };
  const std::vector<plan::Span> mixed{{2, pages[1], 0, tokens.last(3), 0},
                                      {1, pages[0], 0, tokens.first(4), 2}};
  EXPECT_EQ(largest_difference(backend->run(mixed).front(), rows(2, 2)), 0);
  const plan::Span next{1, pages[0], 4, tokens.subspan(4, 1), 1};
  EXPECT_EQ(largest_difference(backend->run({&next, 1}).front(), rows(4, 1)), 0);
}

INSTANTIATE_TEST_SUITE_P(, CudaFixture, ::testing::ValuesIn(fixture_names()), test_name);

/// The test above would only skip them.
TEST(CudaCoverage, TheMostUsedModelsLeaveNothingToTheCpu) {
  for (const char* architecture :
       {"qwen35moe",  "qwen4exp",       "nomic-bert", "deepseek4",       "deepseek41",
        "qwen3vl",    "qwen3vlmoe",     "qwen2vl",    "gemma-embedding", "mistral3",
        "nemotron_h", "nemotron_h_moe", "lfm2",       "lfm2moe",         "lfm3",
        "glm5-next",  "qwen3next",      "laguna",     "granitehybrid",   "glm4moe",
        "minimax-m2"}) {
    for (const std::string& name : fixtures_of(architecture)) {
      const plan::Plan plan = Fixture(name).plan();
      for (const plan::Node& node : plan.nodes)
        EXPECT_TRUE(cuda::Device().supports(node.op)) << name << ' ' << node.name;
    }
  }
}

std::unique_ptr<plan::Backend> on_first_gpu(plan::Plan plan, const plan::BackendOptions& options) {
  return cuda::compile_on(runtime_of(Gpu::First), std::move(plan), options);
}

TEST(CudaDraftHeads, EachKindMatchesLibllama) {
  for (const char* name : {"eagle3-listed-tokens", "dflash-windowed", "gemma4-assistant", "mtp-deepseek2"}) {
    const HeadFixture fixture(name);
    EXPECT_LT(largest_difference(draft_logits(on_first_gpu, fixture), fixture.logits), fixture_tolerance)
        << name;
  }
}

TEST(CudaDraftHeads, NoneLeavesAnythingToTheCpu) {
  for (const std::string& name : head_fixture_names()) {
    const HeadFixture fixture(name);
    plan::Plan model = models::describe(fixture.model_file, 0);
    const plan::Plan head = models::attach_head(model, fixture.head_file)->plan;
    for (const plan::Node& node : head.nodes)
      EXPECT_TRUE(cuda::Device().supports(node.op)) << name << ' ' << node.name;
  }
}

TEST(CudaPublishersGraph, EachSpanHasTheRotationOfItsOwnLength) {
  expect_long_rope_and_sparse_mixer(on_first_gpu);
}

TEST(CudaPublishersGraph, APromptSeesItselfAcrossPages) { expect_bidirectional_prompt(on_first_gpu, 66); }

TEST_F(OnGpu, GroupsOfExpertsMayBeRankedByTheirBest) {
  const plan::Plan plan = publishers_plan("deepseek2-v3-routing", {{"deepseek2.expert_gating_func", 1}}, 256);
  options.key_type = options.value_type = CacheType::F32;
  EXPECT_LT(largest_difference(fast(plan, 24), slow(plan, 24)), fixture_tolerance);
}

}  // namespace
}  // namespace norma::testing
