#include <set>

#include "plan/partition.h"
#include "support/architectures.h"
#include "support/draft_heads.h"
#include "support/gpu_towers.h"
#include "support/publishers_plans.h"
#include "support/wrong_norms.h"
#include "vulkan/rig.h"

namespace norma::testing {
namespace {

/// As on the CPU.
constexpr double fixture_tolerance = 1e-4;

class VulkanFixture : public ::testing::TestWithParam<std::string> {
 protected:
  /// The reference runs what has no shader.
  std::unique_ptr<plan::Backend> compiled(const plan::Plan& plan) {
    const auto place = [&](plan::NodeId id) -> plan::Device& {
      return gpu.supports(plan.nodes[id].op) ? static_cast<plan::Device&>(gpu) : host;
    };
    return compile(partition(plan, place), options);
  }

  vulkan::Device gpu = device_with(plain_abilities());
  reference::Device host;
  plan::BackendOptions options = exact_options();
};

/// One prompt takes the wide products. A few tokens among others, and one alone, take the narrow ones.
TEST_P(VulkanFixture, MatchesTheOracleAndHasTheSameBitsInOtherBatches) {
  const Fixture fixture(GetParam());
  const plan::Plan plan = fixture.plan();
  const std::span<const Token> tokens = fixture.tokens;
  options.batch_size = 2 * static_cast<int>(tokens.size()) + 1;
  const auto backend = compiled(plan);
  const plan::Floats logits = in_chunks(*backend, options, tokens, options.batch_size, fixture.prompt);
  EXPECT_LT(largest_difference(fixture.as_recorded(logits), fixture.logits), fixture_tolerance);
  if (is_encoder(plan)) {
    EXPECT_EQ(among_other_texts(*backend, options, tokens), logits);
    return;
  }
  const int first = fixture.prompt > 0 ? fixture.prompt : 4;
  const std::vector pages{pages_of(1, options), pages_of(2, options)};
  const auto rows = [&](size_t from, size_t count) {
    return std::span(logits).subspan(from * plan.vocabulary_size, count * plan.vocabulary_size);
  };
  std::vector<plan::Span> mixed{{2, pages[1], 0, tokens.last(first - 1), 0},
                                {1, pages[0], 0, tokens.first(first), 2}};
  plan::Span next{1, pages[0], first, tokens.subspan(first, 1), 1};
  for (plan::Span* span : {&mixed[0], &mixed[1], &next}) span->length = static_cast<int>(tokens.size());
  mixed[0].prompt = std::max(0, fixture.prompt - 1);
  mixed[1].prompt = next.prompt = fixture.prompt;
  EXPECT_EQ(largest_difference(backend->run(mixed).front(), rows(first - 2, 2)), 0);
  EXPECT_EQ(largest_difference(backend->run({&next, 1}).front(), rows(first, 1)), 0);
}

INSTANTIATE_TEST_SUITE_P(, VulkanFixture, ::testing::ValuesIn(fixture_names()), test_name);

TEST(VulkanTowers, LeaveNothingToTheCpuAndMatchTheReference) {
  vulkan::Device gpu = device_with(plain_abilities());
  for (const std::string& name : tower_names()) {
    SCOPED_TRACE(name);
    expect_tower_to_match_the_reference(name, gpu);
  }
}

TEST(VulkanDraftHeads, EachKindMatchesLibllama) {
  for (const char* name : {"eagle3-listed-tokens", "dflash-windowed", "gemma4-assistant", "mtp-deepseek2"}) {
    const HeadFixture fixture(name);
    EXPECT_LT(largest_difference(draft_logits(on_vulkan, fixture), fixture.logits), fixture_tolerance)
        << name;
  }
}

TEST(VulkanCoverage, CommonModelsLeaveNothingToTheCpu) {
  const vulkan::Device device = device_with({});
  for (const char* architecture :
       {"llama", "olmo", "olmo2", "gemma", "gemma2", "gemma3", "gemma4", "qwen3moe", "gpt-oss", "qwen3next",
        "qwen35moe", "mamba2", "rwkv7", "bloom", "bert"}) {
    ASSERT_THAT(fixtures_of(architecture), ::testing::Not(::testing::IsEmpty())) << architecture;
    for (const std::string& name : fixtures_of(architecture)) {
      const plan::Plan plan = Fixture(name).plan();
      for (const plan::Node& node : plan.nodes)
        EXPECT_TRUE(device.supports(node.op)) << name << ' ' << node.name;
    }
  }
}

TEST(VulkanCoverage, ANoticeNamesWhatTheCpuRuns) {
  EXPECT_THAT(device_with({}).notices(Fixture("deepseek4").plan(), {}),
              ::testing::Contains(::testing::HasSubstr("Vulkan has no shader for compressed attention")));
}

/// A fused norm that was lost or taken for another kind would leave these logits as they were.
TEST(VulkanSabotage, TheOtherFunctionOrNoNormShowsAtEverySiteOfEveryKind) {
  std::set<std::pair<std::string, size_t>> tried;
  std::set<size_t> kinds;
  const plan::BackendOptions options = exact_options();
  for (const char* name :
       {"llama", "olmo", "gemma3", "gpt2", "command-r", "phimoe", "qwen3next", "llama4", "bert"}) {
    const Fixture fixture(name);
    const plan::Plan plan = fixture.plan();
    for (const plan::Node& node : plan.nodes) {
      const auto* op = std::get_if<plan::Normalize>(&node.op);
      const std::string site = in_any_layer(node.name);
      if (op == nullptr || !tried.emplace(site, op->norm.index()).second) continue;
      kinds.insert(op->norm.index());
      for (const auto wrong : {with_other_function, no_norm}) {
        const plan::Floats logits =
            in_chunks(*on_vulkan(with_norm(plan, site, wrong), options), options, fixture.tokens, 512);
        EXPECT_GT(largest_difference(fixture.as_recorded(logits), fixture.logits), 1e-2)
            << name << ' ' << site;
      }
    }
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Norm> - 1)
      << "all but the identity, which is the second mistake";
}

TEST(VulkanPublishersGraph, EachSpanHasTheRotationOfItsOwnLength) {
  expect_long_rope_and_sparse_mixer(on_vulkan);
}

TEST(VulkanPublishersGraph, APromptSeesItselfAcrossPages) { expect_bidirectional_prompt(on_vulkan, 66); }

}  // namespace
}  // namespace norma::testing
