#include "cuda/rig.h"
#include "norms/definition.h"

namespace norma::testing {
namespace {

class CudaRows : public OnGpu {
 protected:
  /// Rows that are not aligned, and longer than a block takes at once.
  static constexpr int width = 2 * 2101;

  void expect_like_the_reference(const plan::Op& op, int inputs = 1) {
    maker = {};
    std::vector<plan::NodeId> rows(inputs);
    for (plan::NodeId& row : rows) row = random_rows(3, width, 2);
    maker.add(op, rows, width);
    // Results are below 128, where floats are 8e-6 apart.
    EXPECT_LT(largest_difference(repeatably(maker.plan(), 3, {1}), slow(maker.plan(), 3)), 2e-5)
        << "op " << op.index();
  }

  void expect_the_definition(const Definition& kind, const Floats& x, int size) {
    maker = {};
    const int whole = static_cast<int>(x.size());
    maker.add(plan::Normalize{kind.norm(), size}, {maker.rows(x, whole)}, whole);
    EXPECT_LT(norm_error(fast(maker.plan(), 1), kind(x, size)), norm_bound) << "kind " << kind.norm().index();
  }
};

TEST_F(CudaRows, ArithmeticMatchesTheReference) {
  expect_like_the_reference(plan::Add{}, 2);
  expect_like_the_reference(plan::Multiply{}, 2);
  expect_like_the_reference(plan::Scale{0.3f});
  expect_like_the_reference(plan::Clamp{-1, 2});
  expect_like_the_reference(plan::SoftCap{3});
  expect_like_the_reference(plan::ScaleByPosition{0.5f, 2, 1});
  expect_like_the_reference(plan::SignedRoot{0.5f});
  expect_like_the_reference(plan::Power{2});
  expect_like_the_reference(plan::Normalize{NoNorm{}, width});
  using enum plan::Activation;
  for (const plan::Activation function : {Silu, Gelu, Sigmoid, ReluSquared, GeluErf, Softplus}) {
    expect_like_the_reference(plan::Activate{function});
    expect_like_the_reference(plan::Glu{function}, 2);
  }
}

TEST_F(CudaRows, RotationsMatchTheReference) {
  plan::Rotation rotation{.gain = 1.5f};
  for (int pair = 0; pair < 300; ++pair) rotation.frequencies.push_back(1e5 / (pair + 1));
  for (const auto layout : {plan::Rope::Layout::Adjacent, plan::Rope::Layout::Halves})
    expect_like_the_reference(plan::Rope{layout, rotation, width / 2, 3});
  expect_like_the_reference(
      plan::Rope{plan::Rope::Layout::Adjacent, rotation, width / 2, 3, std::nullopt, 2});
}

TEST_F(CudaRows, StreamsMixAsInTheReference) {
  for (const auto& [side, size] : {std::pair{4, 1100}, {35, 7}}) {
    for (const bool starts_with_softmax : {true, false}) {
      maker = {};
      const auto square = maker.add(plan::Sinkhorn{side, 2, 0.05f, starts_with_softmax},
                                    {random_rows(3, side * side, 40)}, side * side);
      maker.add(plan::MixParts{size}, {random_rows(3, side * size), square}, side * size);
      EXPECT_LT(largest_difference(repeatably(maker.plan(), 3, {1}), slow(maker.plan(), 3)), 1e-5) << side;
    }
  }
}

/// A wider value in the same launch gives the block more threads.
TEST_F(CudaRows, SumsAndSoftmaxMatchTheReferenceWithTheSameBitsInAnyBlock) {
  for (const int size : {50, 1301}) {
    maker = {};
    const auto x = random_rows(2, 3 * size, 0.1f);
    const auto sums = maker.add(plan::SumParts{}, {x}, 3);
    const auto shares = maker.add(plan::Softmax{}, {maker.add(plan::Scale{900}, {x}, 3 * size)}, 3 * size);
    const auto wide = maker.add(plan::Scale{2}, {random_rows(2, width)}, width);
    const plan::Plan plan = exposing(maker.plan(), {sums, shares});
    EXPECT_LT(largest_difference(repeatably(plan, 2, {1}), slow(plan, 2)), 1e-5);
    const Floats beside = fast(exposing(maker.plan(), {sums, shares, wide}), 1);
    EXPECT_EQ(largest_difference(std::span(beside).first(3 + 3 * size), fast(plan, 1)), 0);
  }
}

/// The second token's scores are so small that the usual floor under their sum would show.
TEST_F(CudaRows, GivenExpertsAreWeighedAsInTheReference) {
  const plan::Route route{.used = 2,
                          .score = plan::Route::Score::RootOfSoftplus,
                          .renormalise = true,
                          .scale = 1.5f,
                          .experts_are_given = true};
  maker.add(route, {maker.rows({1, 9, -2, -40, -41, -42}, 3), maker.rows({2, 0, 1, 2}, 2)}, 4);
  EXPECT_LT(largest_difference(repeatably(maker.plan(), 2, {1}), slow(maker.plan(), 2)), 1e-6);
}

TEST_F(CudaRows, EveryKindOfNormMeetsTheBoundOfTheCpus) {
  NormInputs inputs;
  struct Values {
    double centre;
    double reach;
  };
  for (const auto [centre, reach] : {Values{0, 1}, {1e4, 0.5}, {0, FLT_MAX}, {0, 1e-41}, {3, 0}}) {
    for (const double parameters : {1, 1000}) {
      for (const Definition& kind : inputs.kinds(1101, 0, parameters))
        expect_the_definition(kind, inputs.around(1101, centre, reach), 1101);
    }
  }
  for (const size_t parameters : {35, 11 * 35}) {
    for (const Definition& kind : inputs.kinds(parameters, 0.1f))
      expect_the_definition(kind, inputs.around(size_t{11} * 35, 0.3, 1), 35);
  }
}

TEST_F(CudaRows, EveryKindOfNormHasTheSameBitsInsideAProduct) {
  for (const int size : {96, 1120}) {
    std::vector<Norm> norms{NoNorm{}};
    for (const Definition& kind : NormInputs().kinds(size, 1e-5f)) norms.push_back(kind.norm());
    for (const Norm& norm : norms) {
      maker = {};
      const auto normalized = maker.add(plan::Normalize{norm, size}, {random_rows(4, size)}, size);
      const auto y =
          maker.add(plan::MatMul{maker.random_matrix(gguf::TensorType::Q8_0, size, 3)}, {normalized}, 3);
      const Floats fused = repeatably(maker.plan(), 4, {1, 2});
      const Floats unfused = fast(exposing(maker.plan(), {y, normalized}), 1);
      EXPECT_EQ(largest_difference(std::span(fused).first(3), std::span(unfused).first(3)), 0)
          << norm.index();
    }
  }
}

TEST_F(CudaRows, AHeadsNormAndRotationHaveTheSameBitsTogetherAsApart) {
  for (const int size : {16, 22, 160}) {
    maker = {};
    const plan::Rope rope{plan::Rope::Layout::Halves, {{1, 0.3, 0.01}}, size, 2};
    const auto normalized = maker.add(plan::Normalize{WeightedRmsNorm{1e-5f, maker.normal(size)}, size},
                                      {random_rows(20, 9 * size)}, 9 * size);
    const auto y = maker.add(rope, {normalized}, 9 * size);
    const Floats together = repeatably(maker.plan(), 20, {1});
    EXPECT_LT(largest_difference(together, slow(maker.plan(), 20)), 2e-5);
    const Floats apart = fast(exposing(maker.plan(), {y, normalized}), 20);
    EXPECT_EQ(largest_difference(std::span(together).last(9 * size),
                                 std::span(apart).last(18 * size).first(9 * size)),
              0);
  }
}

TEST_F(CudaRows, RoutesMatchTheReferenceEvenAmongTies) {
  constexpr int experts = 384;
  using Score = plan::Route::Score;
  for (const plan::Route& route :
       {plan::Route{.used = 8},
        plan::Route{.used = 40, .score = Score::Sigmoid, .renormalise = true, .scale = 2},
        plan::Route{6, Score::Sigmoid, true, 1, maker.normal(experts), 8, 3}}) {
    maker = {};
    Floats logits = maker.normal(size_t{2} * experts);
    for (int e = 0; e < experts; ++e) logits[e] = std::round(logits[e]);
    maker.add(route, {maker.rows(logits, experts)}, 2 * route.used);
    EXPECT_LT(largest_difference(repeatably(maker.plan(), 2, {1}), slow(maker.plan(), 2)), 1e-6);
  }
}

TEST_F(CudaRows, RoutesOfNaNChooseRealExpertsAndWeighThemByNaN) {
  maker.add(plan::Route{.used = 2, .groups = 2}, {maker.rows(Floats(8, std::nanf("")), 8)}, 4);
  const Floats choices = fast(maker.plan(), 1);
  EXPECT_EQ(Floats(choices.begin(), choices.begin() + 2), (Floats{0, 1}));
  EXPECT_TRUE(std::isnan(choices[2]));
}

}  // namespace
}  // namespace norma::testing
