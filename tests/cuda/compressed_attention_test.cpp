// Pooling, choosing and attending to blocks of tokens, at sizes that cross every warp and page.

#include "cuda/rig.h"

namespace norma::testing {
namespace {

class CudaBlocks : public OnGpu {
 protected:
  static constexpr int tokens = 140;

  plan::NodeId random(int width) { return random_rows(tokens, width); }

  plan::NodeId select(plan::SelectBlocks op, int block, int count, std::optional<plan::NodeId> among = {}) {
    std::vector inputs{small_integers(tokens, 3 * 5), small_integers(tokens, 3),
                       maker.add(plan::StoreBlocks{block, 5}, {small_integers(tokens, 5)}, 0)};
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
    options.key_type = options.value_type = CacheType::F32;
    EXPECT_LE(largest_difference(repeatably(maker.plan(), tokens, {1, 2, 67}), slow(maker.plan(), tokens)),
              bound);
  }
};

TEST_F(CudaBlocks, PoolAsInTheReference) {
  constexpr int width = 2 * 135;
  for (const bool overlaps : {false, true}) {
    maker = {};
    maker.add(plan::PoolBlocks{4, maker.normal(size_t{4} * width), overlaps},
              {random(width), random_rows(tokens, width, 3)}, overlaps ? width / 2 : width);
    expect_as_the_reference(1e-5);
  }
}

TEST_F(CudaBlocks, APoolForgetsAnEarlierSequence) {
  maker.add(plan::PoolBlocks{4, maker.normal(size_t{4} * 6), true}, {random(6), random(6)}, 3);
  const auto backend = compiled(maker.plan());
  const plan::Floats first = in_steps(*backend, options, counting(7), {});
  EXPECT_EQ(in_steps(*backend, options, counting(7), {}), first);
}

TEST_F(CudaBlocks, GroupsAreChosenAsInTheReferenceEvenAmongTies) {
  select({4, true}, 2, 5);
  expect_as_the_reference(0);
}

TEST_F(CudaBlocks, AChoiceAmongCandidatesIsTheReferences) {
  select({}, 1, 11, select({8, true}, 1, 5));
  expect_as_the_reference(0);
}

TEST_F(CudaBlocks, AttentionToChosenOnesMatchesTheReference) {
  attend(2, 9, 2, select({}, 2, 40));
  expect_as_the_reference(1e-5);
}

TEST_F(CudaBlocks, AttentionToThoseThatCrossPagesMatchesTheReference) {
  for (const auto& [block, size] : {std::pair{3, 40}, {100, 7}}) {
    maker = {};
    attend(1, size, block);
    expect_as_the_reference(1e-5);
  }
}

TEST_F(CudaBlocks, SequencesKeepTheirOwn) {
  attend(1, 4, 2, select({}, 2, 3));
  EXPECT_EQ(among_others(*compiled(maker.plan()), options, counting(70)), fast(maker.plan(), 70));
}

TEST_F(CudaBlocks, AScoreThatIsNotANumberReachesTheResult) {
  const plan::NodeId nan = maker.add(plan::Constant{{NAN}}, {}, 1);
  const plan::NodeId keys = maker.add(plan::StoreBlocks{1, 2}, {random(2)}, 0);
  attend(1, 1, 1, select({}, 1, 2, maker.add(plan::SelectBlocks{2, true}, {random(2), nan, keys}, 4)));
  EXPECT_TRUE(std::isnan(fast(maker.plan(), 9).back()));
}

}  // namespace
}  // namespace norma::testing
