#include "cpu/plans.h"

namespace norma::testing {
namespace {

/// Whole vectors and a tail, on every instruction set.
constexpr int row_width = 2 * 38;

class Rows : public EachIsa {
 protected:
  void expect_like_the_reference(const plan::Op& op, int inputs = 1) {
    constexpr int tokens = 5;
    PlanMaker maker;
    std::vector<plan::NodeId> rows(inputs);
    for (plan::NodeId& row : rows) row = maker.rows(maker.normal(size_t{tokens} * row_width, 2), row_width);
    maker.add(op, rows, row_width);
    // Results are below 64, where floats are 4e-6 apart.
    EXPECT_LT(largest_difference(fast(maker.plan(), tokens), slow(maker.plan(), tokens)), 2e-5)
        << "op " << op.index();
  }
};

TEST_P(Rows, ArithmeticMatchesTheReference) {
  expect_like_the_reference(plan::Add{}, 2);
  expect_like_the_reference(plan::Multiply{}, 2);
  expect_like_the_reference(plan::Scale{0.3f});
  expect_like_the_reference(plan::Clamp{-1, 2});
  expect_like_the_reference(plan::SoftCap{3});
  expect_like_the_reference(plan::Xielu{0.7f, 1.3f, 0.5f, -0.2f});
  expect_like_the_reference(plan::ScaleByPowerOfPosition{0.4f, 2});
  expect_like_the_reference(plan::ScaleByLogOfPosition{0.4f, 2});
  expect_like_the_reference(plan::Power{2});
}

TEST_P(Rows, ActivationsMatchTheReference) {
  using enum plan::Activation;
  for (const plan::Activation function : {Silu, Gelu, Sigmoid, ReluSquared, GeluErf, Softplus}) {
    expect_like_the_reference(plan::Activate{function});
    expect_like_the_reference(plan::Glu{function}, 2);
  }
}

TEST_P(Rows, NormsMatchTheReference) {
  PlanMaker maker;
  for (const int size : {row_width, row_width / 2}) {
    expect_like_the_reference(plan::Normalize{WeightedRmsNorm{0.1f, maker.normal(size)}, size});
    expect_like_the_reference(plan::Normalize{LayerNorm{0.1f}, size});
    expect_like_the_reference(
        plan::Normalize{BiasedLayerNorm{0.1f, maker.normal(size), maker.normal(size)}, size});
  }
}

TEST_P(Rows, RotationsMatchTheReference) {
  plan::Rotation rotation{.gain = 1.5f};
  for (int pair = 0; pair < 17; ++pair) rotation.frequencies.push_back(1.0 / (pair + 1));
  for (const auto layout : {plan::Rope::Layout::Adjacent, plan::Rope::Layout::Halves})
    expect_like_the_reference(plan::Rope{layout, rotation, row_width / 2, 2});
}

INSTANTIATE_TEST_SUITE_P(, Rows, ::testing::ValuesIn(kernels_under_test()), isa_name);

}  // namespace
}  // namespace norma::testing
