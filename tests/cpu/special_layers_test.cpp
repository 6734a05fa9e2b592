// Recurrent layers and sparse attention, at sizes that cross every tile, strip, block and page.

#include "cpu/plans.h"

namespace norma::testing {
namespace {

using SpecialLayers = EachIsa;

constexpr int recurrent_tokens = 150;
constexpr int sparse_tokens = 400;

plan::NodeId random_rows(PlanMaker& maker, int width, float spread = 1) {
  return maker.rows(maker.normal(static_cast<size_t>(sparse_tokens) * width, spread), width);
}

TEST_P(SpecialLayers, ConvolutionMatchesTheReference) {
  for (const int taps : {2, 4, 9}) {
    constexpr int width = 1100;
    PlanMaker maker;
    maker.add(plan::CausalConv{taps, maker.normal(static_cast<size_t>(taps) * width)},
              {random_rows(maker, width)}, width);
    EXPECT_LT(largest_difference(fast(maker.plan(), 40), slow(maker.plan(), 40)), 1e-5);
    expect_same_bits_however_run(maker.plan(), 40, {1, 2, 7});
  }
}

TEST_P(SpecialLayers, DeltaRuleMatchesTheReference) {
  for (const int size : {3, 32, 75}) {
    // From a head that never forgets to one that forgets at once.
    const plan::GatedDelta op{2, 4, size, 1e-6f, {0, -0.02f, -1, -300}};
    PlanMaker maker;
    maker.add(op, {random_rows(maker, 8 * size), random_rows(maker, 4, 8), random_rows(maker, 4, 3)},
              4 * size);
    EXPECT_LT(largest_difference(fast(maker.plan(), recurrent_tokens), slow(maker.plan(), recurrent_tokens)),
              1e-5);
    expect_same_bits_however_run(maker.plan(), recurrent_tokens, {1, 5, 65});
  }
}

TEST_P(SpecialLayers, DeltaRuleThatDecaysByRowMatchesTheReference) {
  for (const auto& [size, lower_bound] : {std::pair{3, 0.0f}, {32, -5.0f}, {75, 0.0f}}) {
    const plan::GatedDelta op{2, 2, size, 1e-6f, {-0.02f, -1}, true, lower_bound};
    PlanMaker maker;
    maker.add(op, {random_rows(maker, 6 * size), random_rows(maker, 2 * size, 8), random_rows(maker, 2, 3)},
              2 * size);
    EXPECT_LT(largest_difference(fast(maker.plan(), recurrent_tokens), slow(maker.plan(), recurrent_tokens)),
              1e-5);
    expect_same_bits_however_run(maker.plan(), recurrent_tokens, {1, 5, 65});
  }
}

TEST_P(SpecialLayers, SelectiveScanMatchesTheReference) {
  std::vector<plan::SelectiveScan> ops;
  for (const auto& [size, state_size] : {std::pair{3, 5}, {32, 16}, {75, 19}})
    ops.push_back({4, size, state_size, 2, {0, -0.02f, -1, -300}});
  ops.push_back({45, 1, 7, 1, PlanMaker().normal(size_t{45} * 7)});
  for (float& decay : ops.back().decay) decay = -std::exp(3 * decay);

  for (plan::SelectiveScan& op : ops) {
    PlanMaker maker;
    op.skip = maker.normal(op.heads);
    const int width = op.heads * op.head_size;
    const plan::NodeId xbc = random_rows(maker, width + 2 * op.groups * op.state_size, 0.25f);
    maker.add(op, {xbc, random_rows(maker, op.heads, 2)}, width);
    EXPECT_LT(largest_difference(fast(maker.plan(), recurrent_tokens), slow(maker.plan(), recurrent_tokens)),
              1e-5);
    expect_same_bits_however_run(maker.plan(), recurrent_tokens, {1, 5, 65});
  }
}

TEST_P(SpecialLayers, LinearAttentionMatchesTheReference) {
  for (const auto& [size, erases] : {std::pair{3, true}, {32, false}, {64, true}, {75, true}, {75, false}}) {
    PlanMaker maker;
    const int width = 2 * size;
    const auto small = [&] { return random_rows(maker, width, 0.1f); };
    const plan::NodeId decays = maker.add(plan::Clamp{-100, -0.05f}, {random_rows(maker, width, 2)}, width);
    std::vector inputs{small(), random_rows(maker, width), random_rows(maker, width), decays};
    if (erases) inputs.insert(inputs.end(), {small(), small()});
    maker.add(plan::LinearAttention{2, size}, inputs, width);
    EXPECT_LT(largest_difference(fast(maker.plan(), 40), slow(maker.plan(), 40)), 1e-5);
    expect_same_bits_however_run(maker.plan(), 40, {1, 7});
  }
}

TEST_P(SpecialLayers, SumsAndElementaryFunctionsMatchTheReference) {
  constexpr int width = 3 * 37;
  const std::vector<std::tuple<plan::Op, int, float>> cases{
      {plan::SumParts{}, 3, 1}, {plan::Softmax{}, width, 50}, {plan::Exp{}, width, 0.5f}};
  for (const auto& [op, outputs, spread] : cases) {
    PlanMaker maker;
    const plan::NodeId result = maker.add(op, {random_rows(maker, width, spread)}, outputs);
    EXPECT_LT(largest_difference(fast(maker.plan(), 9), slow(maker.plan(), 9)), 1e-5);
    if (!std::holds_alternative<plan::Exp>(op)) continue;
    maker.add(plan::Log{}, {result}, width);
    EXPECT_LT(largest_difference(fast(maker.plan(), 9), slow(maker.plan(), 9)), 1e-5);
  }
}

TEST_P(SpecialLayers, DeltaRuleOfZerosIsZeroWithoutAnEpsilon) {
  PlanMaker maker;
  const plan::NodeId gate = random_rows(maker, 1);
  maker.add(plan::GatedDelta{1, 1, 8, 0, {-1}}, {maker.rows(plan::Floats(48), 24), gate, gate}, 8);
  EXPECT_EQ(fast(maker.plan(), 2), std::vector<float>(16));
}

plan::NodeId add_selection(PlanMaker& maker, plan::NodeId queries, plan::NodeId weights, plan::NodeId keys,
                           int count, int block = 1) {
  const plan::NodeId cache = maker.add(plan::StoreKv{1, maker.plan().nodes[keys].width, 0}, {keys, keys}, 0);
  return maker.add(plan::SelectKeys{block}, {queries, weights, cache}, count + block - 1);
}

TEST_P(SpecialLayers, SelectionMatchesTheReferenceEvenAmongTies) {
  options.key_type = options.value_type = plan::CacheType::F32;
  PlanMaker maker;
  const auto small_integers = [&](int width) {
    plan::Floats values = maker.normal(static_cast<size_t>(sparse_tokens) * width);
    for (float& value : values) value = std::round(value);
    return maker.rows(values, width);
  };
  add_selection(maker, small_integers(13 * 5), small_integers(13), small_integers(5), 70);
  EXPECT_EQ(largest_difference(fast(maker.plan(), sparse_tokens), slow(maker.plan(), sparse_tokens)), 0);
  expect_same_bits_however_run(maker.plan(), sparse_tokens, {1, 2, 100});
}

/// Small integers keep the indexer's scores exact.
TEST_P(SpecialLayers, AttentionToChosenBlocksMatchesTheReference) {
  options.key_type = options.value_type = plan::CacheType::F32;
  for (const auto& [block, count] : {std::pair{2, 6}, {4, 256}, {16, 48}, {64, 256}}) {
    SCOPED_TRACE(block);
    PlanMaker maker;
    const auto integers = [&](int width) {
      plan::Floats values = maker.normal(static_cast<size_t>(sparse_tokens) * width);
      for (float& value : values) value = std::round(value);
      return maker.rows(values, width);
    };
    const plan::NodeId selection =
        add_selection(maker, integers(3 * 5), integers(3), integers(5), count, block);
    const plan::NodeId cache =
        maker.add(plan::StoreKv{2, 9, 7}, {random_rows(maker, 2 * 9), random_rows(maker, 2 * 7)}, 0);
    maker.add(plan::Attention{6, 0.5f, plan::Selected{true}}, {random_rows(maker, 6 * 9), cache, selection},
              6 * 7);
    EXPECT_LT(largest_difference(fast(maker.plan(), sparse_tokens), slow(maker.plan(), sparse_tokens)), 1e-5);
    expect_same_bits_however_run(maker.plan(), sparse_tokens, {1, 3, 100});
  }
}

TEST_P(SpecialLayers, PoolingMatchesTheReferenceWithGatesThatWouldOverflow) {
  constexpr int tokens = 23;
  constexpr int width = 45;
  PlanMaker maker;
  plan::Floats gates = maker.normal(size_t{tokens} * width);
  for (float& gate : gates) gate += 200;
  maker.add(plan::PoolBlocks{4, maker.normal(size_t{4} * width)},
            {maker.rows(maker.normal(size_t{tokens} * width), width), maker.rows(gates, width)}, width);
  EXPECT_LT(largest_difference(fast(maker.plan(), tokens), slow(maker.plan(), tokens)), 1e-5);
  expect_same_bits_however_run(maker.plan(), tokens, {1, 3, 7});
}

TEST_P(SpecialLayers, SparseAttentionMatchesTheReference) {
  constexpr int heads = 26;
  constexpr int key_size = 9;
  constexpr int value_size = 35;
  PlanMaker maker;
  // The indexer's keys differ only in length, so a 16-bit cache rounds them alike and keeps their order.
  plan::Floats index_keys;
  for (int token = 0; token < sparse_tokens; ++token) {
    for (const float direction : {0.3f, -1.0f, 0.2f})
      index_keys.push_back(direction * (1 + token * 157 % sparse_tokens));
  }
  const plan::NodeId selection =
      add_selection(maker, random_rows(maker, 4 * 3), random_rows(maker, 4), maker.rows(index_keys, 3), 270);
  const plan::NodeId cache = maker.add(plan::StoreKv{1, key_size, value_size},
                                       {random_rows(maker, key_size), random_rows(maker, value_size)}, 0);
  maker.add(plan::Attention{heads, 0.5f, plan::Selected{}},
            {random_rows(maker, heads * key_size), cache, selection}, heads * value_size);

  const std::vector<float> expected = slow(maker.plan(), sparse_tokens);
  for (const auto& [type, bound] : {std::pair{plan::CacheType::F32, 1e-5}, {plan::CacheType::F16, 2e-3}}) {
    options.key_type = options.value_type = type;
    EXPECT_LT(largest_difference(fast(maker.plan(), sparse_tokens), expected), bound);
    expect_same_bits_however_run(maker.plan(), sparse_tokens, {1, 2, 101});
  }
}

/// Dense attention over the same keys alone is the oracle, so even a cache of bytes must give its bits.
TEST_P(SpecialLayers, SparseAttentionIsDenseAttentionOverTheSelectedKeys) {
  constexpr int heads = 3;
  constexpr int size = 70;
  constexpr int count = 269;
  PlanMaker maker;
  plan::Floats chosen;  // They keep 2 of each 3 up to the last token, whose result is compared.
  for (int token = sparse_tokens - 1; std::ssize(chosen) < count; --token) {
    if (token % 3 != 1 || token > 390) chosen.insert(chosen.begin(), static_cast<float>(token));
  }
  const auto rows_of = [&](const plan::Floats& values, int width, bool only_chosen) {
    plan::Floats kept;
    for (const float token : chosen) {
      const auto row = values.begin() + static_cast<ptrdiff_t>(token) * width;
      kept.insert(kept.end(), row, row + width);
    }
    return maker.rows(only_chosen ? kept : values, width);
  };
  const plan::Floats keys = maker.normal(size_t{sparse_tokens} * size);
  const plan::Floats values = maker.normal(size_t{sparse_tokens} * size);
  const plan::Floats queries = maker.normal(size_t{sparse_tokens} * heads * size);
  const auto attention = [&](bool is_dense) {
    const plan::NodeId cache = maker.add(plan::StoreKv{1, size, size},
                                         {rows_of(keys, size, is_dense), rows_of(values, size, is_dense)}, 0);
    std::vector inputs{rows_of(queries, heads * size, is_dense), cache};
    if (!is_dense) inputs.push_back(maker.add(plan::Constant{chosen}, {}, count));
    maker.add(is_dense ? plan::Attention{heads, 0.1f, plan::Causal{}}
                       : plan::Attention{heads, 0.1f, plan::Selected{}},
              inputs, heads * size);
    return maker.plan();
  };
  const plan::Plan sparse = attention(false);
  const plan::Plan dense = attention(true);
  const auto last_row = [](std::vector<float> rows) {
    return std::vector(rows.end() - ptrdiff_t{heads} * size, rows.end());
  };
  for (const auto type : {plan::CacheType::F32, plan::CacheType::F16, plan::CacheType::Q8_0}) {
    options.key_type = options.value_type = type;
    EXPECT_EQ(last_row(fast(sparse, sparse_tokens)), last_row(fast(dense, count)));
  }
}

INSTANTIATE_TEST_SUITE_P(, SpecialLayers, ::testing::ValuesIn(kernels_under_test()), isa_name);

}  // namespace
}  // namespace norma::testing
