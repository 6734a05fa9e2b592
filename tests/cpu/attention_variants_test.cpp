// Attention to ranked blocks and with a query's own bias, at sizes that cross every tile, page and segment.

#include "cpu/plans.h"

namespace norma::testing {
namespace {

class AttentionVariants : public EachIsa {
 protected:
  static constexpr int tokens = 400;

  plan::NodeId normal_rows(int width) { return maker.rows(maker.normal(size_t{tokens} * width), width); }

  plan::NodeId add_ranking(plan::RankBlocks op, plan::NodeId queries, plan::NodeId keys, int count) {
    const plan::NodeId cache =
        maker.add(plan::StoreKv{1, maker.plan().nodes[keys].width, 0}, {keys, keys}, 0);
    return maker.add(op, {queries, cache}, op.heads * count);
  }

  void expect_like_the_reference() {
    const std::vector<float> expected = slow(maker.plan(), tokens);
    for (const auto& [type, bound] : {std::pair{plan::CacheType::F32, 1e-5}, {plan::CacheType::F16, 2e-3}}) {
      options.key_type = options.value_type = type;
      EXPECT_LT(largest_difference(fast(maker.plan(), tokens), expected), bound);
      expect_same_bits_however_run(maker.plan(), tokens, {1, 2, 101});
    }
  }

  PlanMaker maker;
};

TEST_P(AttentionVariants, RankingMatchesTheReferenceEvenAmongTies) {
  options.key_type = options.value_type = plan::CacheType::F32;
  const auto small_integers = [&](int width) {
    plan::Floats values = maker.normal(size_t{tokens} * width);
    for (float& value : values) value = std::round(value);
    return maker.rows(values, width);
  };
  for (const plan::RankBlocks op : {plan::RankBlocks{7, 3, 0}, {1, 50, 2}, {4, 64, 1}, {2, 9, 3}}) {
    maker = {};
    add_ranking(op, small_integers(op.heads * 5), small_integers(5), 3);
    EXPECT_EQ(largest_difference(fast(maker.plan(), tokens), slow(maker.plan(), tokens)), 0) << op.size;
    expect_same_bits_however_run(maker.plan(), tokens, {1, 2, 100});
  }
}

TEST_P(AttentionVariants, AttentionToRankedBlocksMatchesTheReference) {
  constexpr int heads = 2 * 26;
  constexpr int key_size = 9;
  constexpr int value_size = 35;
  constexpr int block = 37;
  // The indexer's keys differ only in length, so a 16-bit cache rounds them alike and keeps their order.
  plan::Floats index_keys;
  for (int token = 0; token < tokens; ++token) {
    for (const float direction : {0.3f, -1.0f, 0.2f})
      index_keys.push_back(direction * (1 + token * 157 % tokens));
  }
  const plan::NodeId ranking = add_ranking({2, block, 1}, normal_rows(2 * 3), maker.rows(index_keys, 3), 4);
  const plan::NodeId cache = maker.add(plan::StoreKv{2, key_size, value_size},
                                       {normal_rows(2 * key_size), normal_rows(2 * value_size)}, 0);
  maker.add(plan::Attention{heads, 0.5f, plan::RankedBlocks{block}},
            {normal_rows(heads * key_size), cache, ranking}, heads * value_size);
  expect_like_the_reference();
}

TEST_P(AttentionVariants, AQuerysOwnBiasAndSinkMatchTheReference) {
  constexpr int heads = 6;
  constexpr int size = 9;
  constexpr int rank = 3;
  for (const auto& [mask, extent] :
       {std::pair<plan::Mask, size_t>{plan::Causal{}, 1}, {plan::Causal{}, 275}, {plan::Window{70}, 70}}) {
    maker = {};
    const plan::NodeId cache =
        maker.add(plan::StoreKv{2, size, size}, {normal_rows(2 * size), normal_rows(2 * size)}, 0);
    plan::Attention op{heads, 0.5f, mask};
    op.query_bias = {rank, maker.normal(rank * extent)};
    maker.add(op, {normal_rows(heads * size), cache, normal_rows(heads * rank), normal_rows(heads)},
              heads * size);
    expect_like_the_reference();
  }
}

INSTANTIATE_TEST_SUITE_P(, AttentionVariants, ::testing::ValuesIn(kernels_under_test()), isa_name);

}  // namespace
}  // namespace norma::testing
