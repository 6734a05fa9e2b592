#include <gtest/gtest.h>

#include "backends/reference/backend.h"
#include "support/plan_maker.h"
#include "support/running.h"

namespace norma::testing {
namespace {

TEST(Reference, ItsSixteenBitCacheHasThePrecisionOfHalvesButNotTheirRange) {
  PlanMaker maker;
  const auto x = maker.rows({0x1.0041p30f, -0x1.0041p-30f}, 2);
  maker.add(plan::Attention{1, 1}, {x, maker.add(plan::StoreKv{1, 2, 2}, {x, x}, 0)}, 2);
  const plan::BackendOptions options;
  EXPECT_EQ(in_chunks(*reference::compile(maker.plan(), options), options, std::vector<Token>{0}, 1),
            (plan::Floats{0x1.004p30f, -0x1.004p-30f}));
}

}  // namespace
}  // namespace norma::testing
