#include <atomic>

#include "cpu/plans.h"
#include "norms/definition.h"
#include "support/allocations.h"
#include "support/fixtures.h"

namespace norma::testing {
namespace {

size_t allocations_in(auto work) {
  static std::atomic<size_t> count;
  count = 0;
  allocation_watcher = [] { ++count; };
  work();
  allocation_watcher = nullptr;
  return count;
}

TEST(Allocations, AreCounted) {
  EXPECT_GT(allocations_in([] { cpu::usable_kernels(); }), 0);
}

TEST(Allocations, NoneInAnyFormOfAnyNorm) {
  constexpr size_t width = 8192;
  NormInputs inputs;
  std::vector<Normalizer> norms{Normalizer(NoNorm{}, width)};
  for (const Definition& definition : inputs.kinds(width, 1e-5f))
    norms.emplace_back(definition.norm(), width);
  Floats out(width);
  std::vector<int8_t> codes(width);
  Floats scales(width / QuantizedRows::block_size);
  for (const double centre : {0.0, 1e35}) {
    Floats x = inputs.around(width, centre, 1);
    const auto every_form = [&] {
      for (const Normalizer& norm : norms) {
        norm.apply(x, out);
        norm.apply_in_place(out);
        norm.apply_in_order(x, out);
        norm.apply(x, out, {codes, scales});
        norm.add_and_apply(x, out, out);
        norm.add_and_apply(x, out, out, {codes, scales});
      }
    };
    EXPECT_EQ(allocations_in(every_form), 0);
  }
}

/// From the very first batch: a prompt, a step of decoding beside another prompt, and two steps together.
size_t allocations_in_running(const plan::Plan& plan, std::span<const Token> tokens) {
  const plan::BackendOptions options{
      .threads = 2, .batch_size = 32, .context = 64, .sequences = 2, .pages = 2};
  const auto backend = cpu::compile(plan, options);
  const std::vector<int> pages[] = {plan::pages_of(0, options), plan::pages_of(1, options)};
  const auto span = [&](int sequence, int position, int count) {
    return plan::Span{sequence, pages[sequence], position, tokens.subspan(position, count), count};
  };
  std::vector<std::vector<plan::Span>> batches{
      {span(0, 0, 5)}, {span(0, 5, 1), span(1, 0, 7)}, {span(0, 6, 1), span(1, 7, 1)}};
  if (is_encoder(plan)) batches = {{span(0, 0, 5)}, {span(0, 0, 1), span(1, 0, 7)}};  // Only whole texts.
  return allocations_in([&] {
    for (const auto& batch : batches) backend->run(batch);
  });
}

TEST(Allocations, NoneInRunningAnyFixtureOnTheCpu) {
  for (const std::string& name : fixture_names()) {
    const Fixture fixture(name);
    EXPECT_EQ(allocations_in_running(fixture.plan(), fixture.tokens), 0) << name;
  }
}

TEST(Allocations, NoneInANormBeforeQuantizedWeights) {
  PlanMaker maker;
  const auto x = maker.rows(maker.normal(size_t{256} * 2), 256);
  const auto normed =
      maker.add(plan::Normalize{LayerNorm{1e-5f}, 256}, {maker.add(plan::Add{}, {x, x}, 256)}, 256);
  maker.add(plan::MatMul{maker.random_matrix(gguf::TensorType::Q4_K, 256, 80)}, {normed}, 80);
  EXPECT_EQ(allocations_in_running(maker.plan(), std::vector<Token>(8, 1)), 0);
}

}  // namespace
}  // namespace norma::testing
