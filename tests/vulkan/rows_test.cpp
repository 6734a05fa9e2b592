#include <cfloat>

#include "vulkan/rig.h"

namespace norma::testing {
namespace {

using VulkanRows = OnVulkan;

/// Absolute up to 1, and relative above.
double largest_error(const plan::Floats& found, const plan::Floats& exact) {
  double largest = found.size() == exact.size() ? 0 : HUGE_VAL;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double error = std::abs(double{found[i]} - exact[i]) / std::max(1.0f, std::abs(exact[i]));
    largest = std::isnan(error) ? HUGE_VAL : std::max(largest, error);
  }
  return largest;
}

/// Rows on which sums of floats overflow, underflow or cancel. The first is an ordinary one.
plan::Floats hard_rows(PlanMaker& maker, int size) {
  plan::Floats rows;
  const auto add = [&](auto value_of) {
    int i = 0;
    for (const float noise : maker.normal(size)) rows.push_back(value_of(i++, noise));
  };
  for (const float scale : {1.0f, 5e37f, 1e-3f, 1e-25f, 1e-42f, 0.0f})
    add([=](int, float noise) { return noise * scale; });
  add([](int, float noise) { return 1e6f + noise; });
  add([](int i, float) { return i == 1 ? std::nextafter(3.0f, 4.0f) : 3.0f; });
  add([](int i, float noise) { return i == 0 ? 1e5f : noise; });
  add([](int, float noise) { return noise > 1 ? -FLT_MAX : FLT_MAX; });
  add([](int, float) { return FLT_MAX; });
  return rows;
}

TEST_F(VulkanRows, EveryKindOfNormKeepsItsBoundOnAnyFiniteRow) {
  for (const auto& [width, size] : {std::pair{8192, 8192}, {111, 37}, {2, 2}}) {
    const plan::Floats rows = hard_rows(maker, width);
    const int tokens = static_cast<int>(rows.size()) / width;
    const plan::NodeId x = maker.rows(rows, width);
    const plan::Floats weight = maker.normal(width, 250);
    for (const float epsilon : {0.0f, 1e-5f}) {
      const auto cancelling = [&](const Norm& unbiased) {  // On the first row.
        maker.add(plan::Normalize{unbiased, size}, {x}, width);
        plan::Floats bias = slow(with_output(maker.plan(), plan::port::result), 1);
        for (float& value : bias) value = std::clamp(-value, -1000.0f, 1000.0f);
        return bias;
      };
      const std::vector<Norm> norms{
          NoNorm{},
          RmsNorm{epsilon},
          WeightedRmsNorm{epsilon, weight},
          BiasedRmsNorm{epsilon, weight, cancelling(WeightedRmsNorm{epsilon, weight})},
          LayerNorm{epsilon},
          WeightedLayerNorm{epsilon, weight},
          BiasedLayerNorm{epsilon, weight, cancelling(WeightedLayerNorm{epsilon, weight})}};
      for (const Norm& norm : norms) {
        maker.add(plan::Normalize{norm, size}, {x}, width);
        const plan::Plan plan = with_output(maker.plan(), plan::port::result);
        EXPECT_LT(largest_error(fast(plan, tokens), slow(plan, tokens)), 1e-6)
            << width << ' ' << epsilon << ' ' << norm.index();
      }
    }
  }
}

TEST_F(VulkanRows, ANormOfWhatIsNotFiniteIsNotFinite) {
  maker.add(plan::Normalize{RmsNorm{1e-5f}, 2}, {maker.rows({1, HUGE_VALF, 1, 1, NAN, 1}, 6)}, 6);
  const plan::Floats found = fast(maker.plan(), 1);
  for (int i = 0; i < 6; ++i) EXPECT_EQ(std::isfinite(found[i]), i / 2 == 1) << i;
}

TEST_F(VulkanRows, FunctionsAreRightNearZeroAndFarFromIt) {
  plan::Floats values{0};
  for (int step = 0; step < 106; ++step) {
    const float x = 1e-6f * std::pow(1.3f, static_cast<float>(step));
    values.insert(values.end(), {x, -x});
  }
  const int width = static_cast<int>(values.size());
  const plan::NodeId x = maker.rows(values, width);
  std::vector<plan::Op> ops{plan::SoftCap{30}, plan::Xielu{0.8f, 0.3f, 0.5f, -1e-6f}, plan::SignedRoot{0.1f},
                            plan::Power{2}, plan::Power{3}};
  using enum plan::Activation;
  for (const plan::Activation function : {Silu, Gelu, Sigmoid, ReluSquared, GeluErf, Softplus})
    ops.emplace_back(plan::Activate{function});
  for (size_t i = 0; i < ops.size(); ++i) {
    maker.add(ops[i], {x}, width);
    const plan::Plan plan = with_output(maker.plan(), plan::port::result);
    EXPECT_LT(largest_error(fast(plan, 1), slow(plan, 1)), 1e-5) << i;
  }
}

/// An angle that was a float would be off by a tenth of a radian there.
TEST_F(VulkanRows, RopeIsAsExactAtPositionFourMillion) {
  options.context = 1 << 22;
  plan::Rope rope{.layout = plan::Rope::Layout::Halves,
                  .rotation = {{1, 0.7071, 0.0123, 1e-6}, 1.5f},
                  .head_size = 10,
                  .first = 1};
  maker.add(rope, {random_rows(9, 20)}, 20);
  const std::vector<Token> tokens = counting(9);
  const plan::Span span{.position = options.context - 9, .tokens = tokens, .wanted = 9};
  const auto found = on_vulkan(maker.plan(), options);
  const auto exact = reference::compile(maker.plan(), options);
  EXPECT_LT(largest_difference(found->run({&span, 1}).front(), exact->run({&span, 1}).front()), 2e-6);
}

TEST_F(VulkanRows, OfEqualExpertsTheFirstWinsAmongMoreThanThreads) {
  plan::Floats logits = maker.normal(3 * 320);
  for (float& logit : logits) logit = std::round(logit);
  const plan::NodeId x = maker.rows(logits, 320);
  for (const auto merit : {plan::Route::GroupMerit::Best, plan::Route::GroupMerit::BestTwo}) {
    const plan::Route route{.used = 6,
                            .score = plan::Route::Score::Sigmoid,
                            .renormalise = true,
                            .groups = 8,
                            .used_groups = 2,
                            .group_merit = merit};
    maker.add(route, {x}, 12);
    EXPECT_LT(largest_difference(fast(maker.plan(), 3), slow(maker.plan(), 3)), 1e-6);
  }
}

}  // namespace
}  // namespace norma::testing
