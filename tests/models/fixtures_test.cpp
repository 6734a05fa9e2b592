#include "support/fixtures.h"

#include <gtest/gtest.h>

#include "backends/reference/backend.h"
#include "support/running.h"

namespace norma::testing {
namespace {

class EachFixture : public ::testing::TestWithParam<std::string> {
 protected:
  Fixture fixture{GetParam()};
  plan::BackendOptions options = exact_options();
};

TEST_P(EachFixture, ReferenceMatchesTheOracleOnEveryPath) {
  const auto backend = reference::compile(fixture.plan(), options);
  EXPECT_LT(largest_difference(in_chunks(*backend, options, fixture.tokens, 512), fixture.logits), 1e-4);
  EXPECT_LT(largest_difference(in_chunks(*backend, options, fixture.tokens, 1), fixture.logits), 1e-4);
  EXPECT_LT(largest_difference(among_others(*backend, options, fixture.tokens), fixture.logits), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(, EachFixture, ::testing::ValuesIn(fixture_names()), [](const auto& fixture) {
  std::string name = fixture.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace norma::testing
