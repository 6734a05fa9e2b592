// The ops that read other tokens, at sizes that cross every tile and page.

#include "cuda/rig.h"

namespace norma::testing {
namespace {

class CudaSequences : public OnGpu {
 protected:
  void add_attention(const plan::Attention& op, plan::StoreKv shape, int tokens, float query_spread = 1) {
    maker = {};
    const auto queries = random_rows(tokens, op.heads * shape.key_size, query_spread);
    const auto cache = maker.add(shape,
                                 {random_rows(tokens, shape.heads * shape.key_size),
                                  random_rows(tokens, shape.heads * shape.value_size)},
                                 0);
    maker.add(op, {queries, cache}, op.heads * shape.value_size);
  }

  /// The reference's cache is rounded in the same way. What is left is the rounding of queries and weights by
  /// 2^-11, beside values of up to 4.
  double attention_tolerance() const { return options.value_type == CacheType::F32 ? 5e-6 : 4 * 0x1p-11; }

  void use_cache(CacheType type) { options.key_type = options.value_type = type; }
};

/// 40 tokens of text, and an image of 5 by 10 that crosses a page, in one step or in one of its own.
TEST_F(CudaSequences, AnImageTurnsByItsAxesAndIsSeenWhole) {
  std::vector<plan::Coordinates> coordinates(90);
  for (int at = 0; at < 90; ++at)
    coordinates[at] = at < 40 ? plan::Coordinates{{at, at, at}, at, at}
                              : plan::Coordinates{{40, 36 + at / 10, 40 + at % 10}, 40, 89};
  const std::vector<Token> tokens = counting(90);
  const std::vector<int> pages = pages_of(0, options);
  const auto image_rows = [&](plan::Backend& backend, int first) {
    const plan::Span text{0, pages, 0, std::span(tokens).first(first), 0};
    if (first > 0) backend.run({&text, 1});
    plan::Span rest{0, pages, first, std::span(tokens).subspan(first), 50};
    rest.coordinates = std::span(coordinates).subspan(first);
    const std::span<const float> rows = backend.run({&rest, 1}).front();
    return plan::Floats(rows.begin(), rows.end());
  };
  const plan::Rope rope{.layout = plan::Rope::Layout::Halves,
                        .rotation = {{1, 0.5, 0.3, 0.1}},
                        .head_size = 8,
                        .axes = {0, 1, 2, 1}};
  for (const plan::Mask& mask :
       {plan::Mask(plan::Causal{}), {plan::Causal{.is_strict = true}}, {plan::Window{9}}}) {
    maker = {};
    const auto turned = [&] { return maker.add(rope, {random_rows(90, 8)}, 8); };
    const auto cache = maker.add(plan::StoreKv{1, 8, 8}, {turned(), random_rows(90, 8)}, 0);
    maker.add(plan::Attention{.heads = 1, .scale = 0.3f, .mask = mask}, {turned(), cache}, 8);
    const plan::Floats expected = image_rows(*reference::compile(maker.plan(), options), 0);
    for (const int first : {0, 40})
      EXPECT_LT(largest_difference(image_rows(*compiled(maker.plan()), first), expected),
                attention_tolerance())
          << mask.index();
  }
}

/// A prompt is walked page by page. Smaller steps share their pages out.
TEST_F(CudaSequences, AttentionMatchesTheReferenceWithTheSameBitsInAnyBatch) {
  const std::vector<std::pair<plan::Attention, plan::StoreKv>> cases{
      {{.heads = 2, .scale = 0.5f}, {1, 7, 5}},
      {{.heads = 1, .scale = 0.1f, .mask = plan::Window{70}}, {1, 128, 128}},
      {{.heads = 2, .scale = 0.3f, .mask = plan::Window{37, true}}, {1, 16, 16}},
      {{.heads = 6, .scale = 0.3f, .mask = plan::Window{21}, .score_cap = 2, .sinks = {0, 1, 2, -1, -2, 3}},
       {2, 40, 36}},
      {{.heads = 1, .scale = 0.2f, .mask = plan::Window{5}, .sinks = {1}}, {1, 16, 170}}};
  for (const auto& [op, shape] : cases) {
    add_attention(op, shape, 200);
    for (const CacheType type : {CacheType::F16, CacheType::F32}) {
      use_cache(type);
      const plan::Floats found = repeatably(maker.plan(), 200, {1, 62, 1, 1, 50, 30, 1, 3});
      EXPECT_LT(largest_difference(found, slow(maker.plan(), 200)), attention_tolerance()) << shape.key_size;
    }
  }
}

/// With a window of 1, attention gives back each token's values as they were cached.
TEST_F(CudaSequences, AQuantizedCacheRoundsAsItsBitsAllow) {
  constexpr int tokens = 66;
  constexpr int size = 168;
  // In standard deviations: a step of 2.4 / 127 for bytes, and for 4 bits a little over the best that there
  // is.
  for (const auto& [type, error] : {std::pair{CacheType::Q8_0, 0.006}, {CacheType::Q4_0, 0.09}}) {
    for (const float spread : {1e-20f, 1e20f}) {
      maker = {};
      const plan::Floats values = maker.normal(size_t{tokens} * size, spread);
      const auto keys = random_rows(tokens, 8);
      const auto cache = maker.add(plan::StoreKv{1, 8, size}, {keys, maker.rows(values, size)}, 0);
      maker.add(plan::Attention{1, 1, plan::Window{1}}, {keys, cache}, size);
      options.value_type = type;
      plan::Floats misses = fast(maker.plan(), tokens);
      for (size_t i = 0; i < misses.size(); ++i) misses[i] = (misses[i] - values[i]) / spread;
      EXPECT_LT(root_mean_square(misses), error);
    }
  }
}

/// The reference is given what the cache holds, as a window of 1 shows it without tensor cores.
TEST_F(CudaSequences, AttentionOverAQuantizedCacheMatchesTheReferenceWithTheSameBitsInAnyBatch) {
  constexpr int tokens = 135;
  constexpr int size = 40;
  const plan::Floats queries = maker.normal(size_t{tokens} * 2 * size);
  const plan::Floats keys = maker.normal(size_t{tokens} * size);
  const plan::Floats values = maker.normal(size_t{tokens} * size);
  const auto plan_of = [&](const plan::Floats& its_keys, const plan::Floats& its_values, plan::Attention op) {
    maker = {};
    const auto cache = maker.add(plan::StoreKv{1, size, size},
                                 {maker.rows(its_keys, size), maker.rows(its_values, size)}, 0);
    maker.add(op, {maker.rows(queries, op.heads * size), cache}, op.heads * size);
    return maker.plan();
  };
  const auto as_cached = [&](const plan::Floats& entries, CacheType type) {
    options.key_type = CacheType::F32;
    options.value_type = type;
    return fast(plan_of(keys, entries, {1, 1, plan::Window{1}}), tokens);
  };
  for (const auto [of_keys, of_values] :
       {std::array{CacheType::Q8_0, CacheType::Q4_0}, {CacheType::Q4_0, CacheType::F16}}) {
    const plan::Floats cached_keys = as_cached(keys, of_keys);
    const plan::Floats cached_values = as_cached(values, of_values);
    use_cache(CacheType::F32);
    const plan::Floats expected = slow(plan_of(cached_keys, cached_values, {2, 0.2f}), tokens);
    options.key_type = of_keys;
    options.value_type = of_values;
    EXPECT_LT(largest_difference(repeatably(plan_of(keys, values, {2, 0.2f}), tokens, {1, 62, 1, 1, 66, 1}),
                                 expected),
              attention_tolerance());
  }
}

TEST_F(CudaSequences, AttentionKeepsSequencesApart) {
  add_attention({.heads = 4, .scale = 0.3f}, {2, 16, 16}, 100);
  EXPECT_EQ(largest_difference(among_others(*compiled(maker.plan()), options, counting(100)),
                               fast(maker.plan(), 100)),
            0);
}

TEST_F(CudaSequences, AttentionTakesHugeQueries) {
  add_attention({.heads = 1, .scale = 3e-10f}, {1, 16, 16}, 9, 1e9f);
  EXPECT_LT(largest_difference(fast(maker.plan(), 9), slow(maker.plan(), 9)), attention_tolerance());
}

/// Each head and position has a size of its own. Halves hold the digits of every key and value exactly.
TEST_F(CudaSequences, ACacheOfHalvesHoldsKeysAndValuesFarOutsideTheirRange) {
  constexpr int tokens = 70;
  constexpr int size = 16;
  for (const int exponent : {60, -60}) {
    maker = {};
    const auto entries = [&] {
      plan::Floats values = maker.normal(size_t{tokens} * 2 * size);
      for (int i = 0; i < std::ssize(values); ++i)
        values[i] = std::ldexp(std::round(values[i] * 64), exponent - 6 - i / size % 5);
      return maker.rows(values, 2 * size);
    };
    const auto cache = maker.add(plan::StoreKv{2, size, size}, {entries(), entries()}, 0);
    const auto mixed = maker.add(plan::Attention{2, std::ldexp(0.5f, -exponent)},
                                 {random_rows(tokens, 2 * size), cache}, 2 * size);
    maker.add(plan::Scale{std::ldexp(1.0f, -exponent)}, {mixed}, 2 * size);

    use_cache(CacheType::F32);
    const plan::Floats exact = slow(maker.plan(), tokens);
    for (const auto [keys, values] : {std::array{CacheType::F16, CacheType::F16},
                                      {CacheType::F16, CacheType::F32},
                                      {CacheType::F32, CacheType::F16}}) {
      options.key_type = keys;
      options.value_type = values;
      EXPECT_LT(largest_difference(repeatably(maker.plan(), tokens, {1, 64, 1}), exact),
                attention_tolerance());
    }
  }
}

TEST_F(CudaSequences, AHugeValueWithNoWeightCostsTheOthersNoDigits) {
  const auto keys = maker.rows({-200, 0}, 1);
  const auto cache = maker.add(plan::StoreKv{1, 1, 1}, {keys, maker.rows({0x1p100f, 1.25f}, 1)}, 0);
  maker.add(plan::Attention{1, 1}, {maker.rows({1, 1}, 1), cache}, 1);
  EXPECT_EQ(fast(maker.plan(), 2), (plan::Floats{0x1p100f, 1.25f}));
}

TEST_F(CudaSequences, AttentionIgnoresWhatAnEarlierSequenceLeftInItsPages) {
  plan::Floats table = maker.normal(size_t{6} * 8);
  table.back() = std::nanf("");
  const auto x = maker.rows(table, 8);
  maker.add(plan::Attention{1, 1}, {x, maker.add(plan::StoreKv{1, 8, 8}, {x, x}, 0)}, 8);
  for (const CacheType type : {CacheType::F16, CacheType::F32}) {
    use_cache(type);
    const auto backend = compiled(maker.plan());
    EXPECT_TRUE(std::isnan(in_steps(*backend, options, std::vector<Token>(64, 5), {}).back()));
    EXPECT_EQ(largest_difference(in_chunks(*backend, options, counting(5), 1), fast(maker.plan(), 5)), 0);
  }
}

TEST_F(CudaSequences, ALaterTokensNaNSpoilsNoEarlierToken) {
  plan::Floats table = maker.normal(size_t{6} * 8);
  table.back() = std::nanf("");
  const auto x = maker.rows(table, 8);
  maker.add(plan::Attention{1, 1}, {x, maker.add(plan::StoreKv{1, 8, 8}, {x, x}, 0)}, 8);
  const plan::Floats found = fast(maker.plan(), 6);
  EXPECT_TRUE(std::isnan(found.back()));
  EXPECT_EQ(largest_difference(std::span(found).first(40), fast(maker.plan(), 5)), 0);
}

TEST_F(CudaSequences, FullAttentionSeesItsWholeTextAndNoOther) {
  constexpr int tokens = 70;
  maker.add(plan::FullAttention{2, 0.3f},
            {random_rows(tokens, 24), random_rows(tokens, 24), random_rows(tokens, 24)}, 24);
  for (const CacheType type : {CacheType::F16, CacheType::F32}) {
    use_cache(type);
    const plan::Floats found = fast(maker.plan(), tokens);
    // Here the reference does not round keys and values.
    EXPECT_LT(largest_difference(found, slow(maker.plan(), tokens)), 2 * attention_tolerance());
    const auto backend = compiled(maker.plan(), Gpu::Second);
    EXPECT_EQ(among_other_texts(*backend, options, counting(tokens)), found);
    const std::vector<Token> text = counting(tokens);
    const plan::Span first{.tokens = text, .wanted = 1, .wants_first = true};
    EXPECT_EQ(largest_difference(backend->run({&first, 1}).front(), std::span(found).first(24)), 0);
  }
}

/// A few wanted rows share out their pages, and all of them walk theirs.
TEST_F(CudaSequences, FullAttentionMayShareHeadsAndSeeOnlyNearKeys) {
  for (const int radius : {0, 70}) {
    maker = {};
    maker.add(plan::FullAttention{4, 0.3f, 2, radius},
              {random_rows(256, 32), random_rows(256, 16), random_rows(256, 16)}, 32);
    for (const CacheType type : {CacheType::F16, CacheType::F32}) {
      use_cache(type);
      const plan::Floats found = fast(maker.plan(), 256);
      EXPECT_LT(largest_difference(found, slow(maker.plan(), 256)), 2 * attention_tolerance());
      const std::vector<Token> text = counting(256);
      const plan::Span last{.tokens = text, .wanted = 60};
      const auto backend = compiled(maker.plan(), Gpu::Second);
      EXPECT_EQ(largest_difference(backend->run({&last, 1}).front(), std::span(found).last(60 * 32)), 0);
    }
  }
}

/// The windows have 50 patches, so they cross tiles and pages.
TEST_F(CudaSequences, FullAttentionMaySeeOnlyItsWindow) {
  constexpr int patches = 140;
  std::vector<plan::Coordinates> windows(patches);
  for (int at = 0; at < patches; ++at)
    windows[at] = {{}, at / 50 * 50, std::min(at / 50 * 50 + 50, patches) - 1};
  const std::vector<Token> tokens = counting(patches);
  maker.add(plan::FullAttention{.heads = 2, .scale = 0.3f, .is_in_windows = true},
            {random_rows(patches, 24), random_rows(patches, 24), random_rows(patches, 24)}, 24);
  for (const auto& [type, wanted] :
       {std::pair{CacheType::F16, patches}, {CacheType::F16, 60}, {CacheType::F32, patches}}) {
    use_cache(type);
    const plan::Span view{.tokens = tokens, .wanted = wanted, .coordinates = windows};
    EXPECT_LT(largest_difference(compiled(maker.plan())->run({&view, 1}).front(),
                                 reference::compile(maker.plan(), options)->run({&view, 1}).front()),
              2 * attention_tolerance());
  }
}

TEST_F(CudaSequences, SelectionMatchesTheReferenceEvenAmongTies) {
  constexpr int tokens = 150;
  for (const int block : {1, 4}) {
    maker = {};
    const auto keys = small_integers(tokens, 4);
    const auto selection = maker.add(plan::SelectKeys{block},
                                     {small_integers(tokens, 8), small_integers(tokens, 2),
                                      maker.add(plan::StoreKv{1, 4, 0}, {keys, keys}, 0)},
                                     40 + block - 1);
    EXPECT_EQ(repeatably(maker.plan(), tokens, {1, 70}), slow(maker.plan(), tokens));

    const auto cache = maker.add(plan::StoreKv{block, 9, 5},
                                 {random_rows(tokens, block * 9), random_rows(tokens, block * 5)}, 0);
    maker.add(plan::Attention{4, 0.3f, plan::Selected{block > 1}, std::nullopt, {2, 0, -1, 3}},
              {random_rows(tokens, 36), cache, selection}, 20);
    EXPECT_LT(largest_difference(fast(maker.plan(), tokens), slow(maker.plan(), tokens)), 5e-6);
  }
}

TEST_F(CudaSequences, AttentionPassesOnANaNFromTheIndexer) {
  const auto x = random_rows(6, 8);
  const auto weight = maker.add(plan::Constant{{std::nanf("")}}, {}, 1);
  const auto selection =
      maker.add(plan::SelectKeys{}, {x, weight, maker.add(plan::StoreKv{1, 8, 0}, {x, x}, 0)}, 2);
  maker.add(plan::Attention{1, 1, plan::Selected{}},
            {x, maker.add(plan::StoreKv{1, 8, 8}, {x, x}, 0), selection}, 8);
  EXPECT_TRUE(std::isnan(fast(maker.plan(), 6).back()));
}

TEST_F(CudaSequences, ConvolutionMatchesTheReference) {
  for (const int taps : {2, 4, 9}) {
    maker = {};
    maker.add(plan::CausalConv{taps, maker.normal(static_cast<size_t>(taps) * 300)}, {random_rows(40, 300)},
              300);
    EXPECT_LT(largest_difference(repeatably(maker.plan(), 40, {1, 2, 7}), slow(maker.plan(), 40)), 1e-5);
  }
}

TEST_F(CudaSequences, DeltaRuleMatchesTheReference) {
  for (const int size : {3, 37}) {
    maker = {};
    // From a head that never forgets to one that forgets at once.
    const plan::GatedDelta op{2, 4, size, 1e-6f, {0, -0.02f, -1, -300}};
    maker.add(op, {random_rows(12, 8 * size), random_rows(12, 4, 8), random_rows(12, 4, 3)}, 4 * size);
    EXPECT_LT(largest_difference(repeatably(maker.plan(), 12, {1, 5}), slow(maker.plan(), 12)), 1e-5);
  }
}

TEST_F(CudaSequences, DeltaRuleThatDecaysByRowMatchesTheReference) {
  for (const float lower_bound : {0.0f, -5.0f}) {
    maker = {};
    const plan::GatedDelta op{1, 2, 37, 1e-6f, {-0.02f, -1}, true, lower_bound};
    maker.add(op, {random_rows(12, 4 * 37), random_rows(12, 2 * 37, 8), random_rows(12, 2, 3)}, 2 * 37);
    EXPECT_LT(largest_difference(repeatably(maker.plan(), 12, {1, 5}), slow(maker.plan(), 12)), 1e-5);
  }
}

TEST_F(CudaSequences, SelectiveScanMatchesTheReference) {
  const plan::SelectiveScan by_head{4, 3, 37, 2, {0, -0.02f, -1, -300}, {1, -2, 0.5f, 3}};
  const plan::SelectiveScan by_row{3, 1, 2, 1, {0, -0.02f, -1, -300, -2, -0.3f}, {1, -2, 0.5f}};
  for (const plan::SelectiveScan& op : {by_head, by_row}) {
    maker = {};
    const int width = op.heads * op.head_size;
    maker.add(op,
              {random_rows(12, width + 2 * op.groups * op.state_size, 0.5f), random_rows(12, op.heads, 2)},
              width);
    EXPECT_LT(largest_difference(repeatably(maker.plan(), 12, {1, 5}), slow(maker.plan(), 12)), 1e-5);
  }
}

}  // namespace
}  // namespace norma::testing
