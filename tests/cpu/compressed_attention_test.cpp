// Residual streams and compressed attention, at sizes that cross every panel, run and page.

#include <cmath>

#include "cpu/plans.h"

namespace norma::testing {
namespace {

class Compression : public EachIsa {
 protected:
  static constexpr int tokens = 330;

  plan::NodeId random(int width) { return maker.rows(maker.normal(size_t{tokens} * width), width); }

  /// They keep the indexer's scores exact, and make ties.
  plan::NodeId integers(int width) {
    plan::Floats values = maker.normal(size_t{tokens} * width);
    for (float& value : values) value = std::round(value);
    return maker.rows(values, width);
  }

  plan::NodeId select(plan::SelectBlocks op, int block, int count, std::optional<plan::NodeId> among = {}) {
    constexpr int heads = 35;
    constexpr int size = 3;
    std::vector inputs{integers(heads * size), integers(heads),
                       maker.add(plan::StoreBlocks{block, size}, {integers(size)}, 0)};
    if (among) inputs.push_back(*among);
    return maker.add(op, inputs, count * op.group);
  }

  void attend(int heads, int size, int block, std::optional<plan::NodeId> selection = {}) {
    const plan::NodeId kv = random(size);
    std::vector inputs{random(heads * size), maker.add(plan::StoreKv{1, size, size}, {kv, kv}, 0),
                       maker.add(plan::StoreBlocks{block, size}, {random(size)}, 0)};
    if (selection) inputs.push_back(*selection);
    maker.add(plan::CompressedAttention{heads, 0.3f, {7}, maker.normal(heads)}, inputs, heads * size);
  }

  void expect_as_the_reference(double bound) {
    options.key_type = options.value_type = plan::CacheType::F32;
    EXPECT_LE(largest_difference(fast(maker.plan(), tokens), slow(maker.plan(), tokens)), bound);
    expect_same_bits_however_run(maker.plan(), tokens, {1, 2, 101});
  }

  PlanMaker maker;
};

TEST_P(Compression, StreamsMixAsInTheReference) {
  const plan::NodeId square = maker.add(plan::Sinkhorn{3, 20, 1e-3f}, {random(9)}, 9);
  maker.add(plan::MixParts{37}, {random(3 * 37), square}, 3 * 37);
  expect_as_the_reference(1e-5);
}

/// Both rows become (1, 0), and the first column's sum is 2.
TEST_P(Compression, OnlyTheSoftmaxStartOfSinkhornFillsAnEmptyColumn) {
  for (const auto& [starts_with_softmax, expected] :
       {std::pair{true, plan::Floats{1.5f / 3.5f, 0.5f / 1.5f, 1.5f / 3.5f, 0.5f / 1.5f}},
        {false, plan::Floats{4 / 11.0f, 0, 4 / 11.0f, 0}}}) {
    PlanMaker own;
    own.add(plan::Sinkhorn{2, 1, 0.5f, starts_with_softmax}, {own.rows({200, 0, 100, -100}, 4)}, 4);
    EXPECT_LT(largest_difference(fast(own.plan(), 1), expected), 1e-6);
    EXPECT_LT(largest_difference(slow(own.plan(), 1), expected), 1e-6);
  }
}

TEST_P(Compression, OverlappingBlocksPoolAsInTheReference) {
  constexpr int width = 2 * 75;
  maker.add(plan::PoolBlocks{4, maker.normal(size_t{4} * width), true}, {random(width), random(width)},
            width / 2);
  expect_as_the_reference(1e-5);
}

TEST_P(Compression, GroupsAreChosenAsInTheReferenceEvenAmongTies) {
  select({4, true}, 2, 9);
  expect_as_the_reference(0);
}

TEST_P(Compression, AChoiceAmongCandidatesIsTheReferences) {
  select({}, 1, 11, select({8, true}, 1, 20));
  expect_as_the_reference(0);
}

TEST_P(Compression, AttentionToChosenBlocksMatchesTheReference) {
  attend(35, 9, 2, select({}, 2, 140));
  expect_as_the_reference(1e-5);
}

TEST_P(Compression, AttentionToBlocksThatCrossPagesMatchesTheReference) {
  for (const int block : {3, 100}) {
    attend(3, 41, block);
    expect_as_the_reference(1e-5);
  }
}

TEST_P(Compression, AScoreThatIsNotANumberReachesTheResult) {
  const plan::NodeId nan = maker.add(plan::Constant{{NAN}}, {}, 1);
  const plan::NodeId keys = maker.add(plan::StoreBlocks{1, 2}, {random(2)}, 0);
  attend(1, 1, 1, select({}, 1, 2, maker.add(plan::SelectBlocks{2, true}, {random(2), nan, keys}, 4)));
  EXPECT_TRUE(std::isnan(fast(maker.plan(), 9).back()));
  EXPECT_TRUE(std::isnan(slow(maker.plan(), 9).back()));
}

INSTANTIATE_TEST_SUITE_P(, Compression, ::testing::ValuesIn(kernels_under_test()), isa_name);

}  // namespace
}  // namespace norma::testing
