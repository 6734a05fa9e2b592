#include "backends/cpu/backend.h"
#include "backends/reference/backend.h"
#include "plan/encoder_decoder.h"
#include "support/architectures.h"
#include "support/publishers_plans.h"
#include "support/running.h"

namespace norma::testing {
namespace {

constexpr double tolerance = 1e-4;

/// Against llama.cpp as it is, which rounds each GELU's input and output to F16.
constexpr double gelu_table_tolerance = 1e-2;

class EachFixture : public ::testing::TestWithParam<std::string> {
 protected:
  void expect_oracles_logits(Compile compile) const {
    const plan::BackendOptions options = exact_options();
    const plan::Plan plan = fixture_.plan();
    const auto backend = compile(plan, options);
    const std::vector<float> rows = in_chunks(*backend, options, fixture_.tokens, 512, fixture_.prompt);
    const std::vector<float> logits = fixture_.as_recorded(rows);
    EXPECT_LT(largest_difference(logits, fixture_.logits), tolerance);
    if (!is_encoder(plan)) {
      EXPECT_EQ(largest_difference(rows, in_chunks(*backend, options, fixture_.tokens, 1, fixture_.prompt)),
                0);
    }
    plan::BackendOptions threaded = options;
    threaded.threads = 5;
    const auto shared = compile(plan, threaded);
    EXPECT_EQ(largest_difference(
                  rows, is_encoder(plan) ? among_other_texts(*shared, threaded, fixture_.tokens)
                                         : among_others(*shared, threaded, fixture_.tokens, fixture_.prompt)),
              0);

    // Only some fixtures that have a GELU have these.
    for (const auto& [oracle, bound] :
         {std::pair{"gelu-table", gelu_table_tolerance}, {"transformers", tolerance}}) {
      const auto path = fixture_folder() / fmt::format("{}.{}.npy", GetParam(), oracle);
      if (!exists(path)) continue;
      EXPECT_LT(largest_difference(logits, read_npy(path)), bound) << oracle;
    }
  }

 private:
  Fixture fixture_{GetParam()};
};

TEST_P(EachFixture, ReferenceMatchesTheOraclesOnEveryPath) { expect_oracles_logits(reference::compile); }
TEST_P(EachFixture, CpuMatchesTheOraclesOnEveryPath) { expect_oracles_logits(cpu::compile); }

INSTANTIATE_TEST_SUITE_P(, EachFixture, ::testing::ValuesIn(fixture_names()), test_name);

TEST(EncoderDecoder, ItsTwoPlansGiveTheBitsOfTheWholeGraph) {
  const Fixture t5("t5");
  const plan::BackendOptions options = exact_options();
  for (const Compile compile : {cpu::compile, reference::compile}) {
    const auto whole = in_chunks(*compile(t5.plan(), options), options, t5.tokens, 512, t5.prompt);
    const auto halves = compile_encoder_decoder(t5.plan(), options, compile);
    EXPECT_EQ(largest_difference(in_chunks(*halves, options, t5.tokens, 1, t5.prompt), whole), 0);
    EXPECT_EQ(largest_difference(among_others(*halves, options, t5.tokens, t5.prompt), whole), 0);
  }
}

TEST(PublishersGraph, GroveMoeIsAMixtureWhoseExpertsIncludeTheirAdjugates) {
  const auto file = std::make_shared<gguf::File>(fixture_folder() / "grovemoe.gguf");
  const plan::BackendOptions options = exact_options();
  for (const Compile compile : {cpu::compile, reference::compile}) {
    const auto backend = compile(models::describe(file, Fixture::context), options);
    EXPECT_LT(largest_difference(in_chunks(*backend, options, Fixture("grovemoe").tokens, 512),
                                 read_npy(fixture_folder() / "grovemoe.publisher.npy")),
              tolerance);
  }
}

TEST(PublishersGraph, EachSpanHasTheRotationOfItsOwnLength) {
  expect_long_rope_and_sparse_mixer(cpu::compile);
}

TEST(PublishersGraph, APromptSeesItselfAcrossSegments) { expect_bidirectional_prompt(cpu::compile, 270); }

}  // namespace
}  // namespace norma::testing
