#include "backends/cpu/kv_cache.h"
#include "cpu/plans.h"

namespace norma::testing {
namespace {

/// Three segments, the last of them partly filled.
constexpr int long_sequence = 530;

struct AttentionCase {
  plan::Attention op;
  plan::StoreKv shape;
  float key_spread = 1;
  float value_spread = 1;
  bool is_latent = false;  // Then the keys start with the values.

  void add_to(PlanMaker& maker) const {
    const auto rows = [&](int width, float spread) {
      return maker.rows(maker.normal(size_t{long_sequence} * width, spread), width);
    };
    const auto queries = rows(op.heads * shape.key_size, 1 / key_spread);
    auto keys = rows(shape.heads * shape.key_size, key_spread);
    const auto values = rows(shape.heads * shape.value_size, value_spread);
    if (is_latent) {
      const plan::Rearrange joined{{{0, 0, shape.value_size}, {1, 0, shape.key_size - shape.value_size}}};
      keys = maker.add(joined, {values, keys}, shape.key_size);
    }
    maker.add(op, {queries, maker.add(shape, {keys, values}, 0)}, op.heads * shape.value_size);
  }
};

std::vector<AttentionCase> attention_cases() {
  return {
      {{.heads = 2, .scale = 0.5f}, {1, 7, 5}},
      {{.heads = 3, .scale = 0.5f, .bias = {{0.5f, 0.02f, 0.001f}}}, {1, 6, 4}},
      {{.heads = 2, .scale = 0.5f, .bias = {.reach = 37, .table = PlanMaker().normal(size_t{2} * 75)}},
       {1, 6, 4}},
      {{.heads = 1, .scale = 0, .mask = plan::Window{300}}, {1, 2, 3}},
      {{.heads = 6, .scale = 0.3f, .mask = plan::Window{21}, .score_cap = 2, .sinks = {0, 1, 2, -1, -2, 3}},
       {2, 40, 36}},
      {{.heads = 2, .scale = 0.5f, .mask = plan::Window{100, true}}, {1, 7, 5}},
      {{.heads = 3, .scale = 0.1f, .mask = plan::Window{290}}, {1, 44, 36}, 1, 1, true},
      {{.heads = 2, .scale = 0.4f}, {1, 6, 4}, 1, 1, true},  // So short a key has the largest integers.
      {{.heads = 1, .scale = 0.4f, .mask = plan::Window{9}}, {1, 16, 16}, 1e6f, 1e6f}};
}

class Attention : public EachIsa {};

TEST_P(Attention, MatchesTheReferenceAcrossPagesAndSegments) {
  for (const AttentionCase& example : attention_cases()) {
    PlanMaker maker;
    example.add_to(maker);
    const std::vector<float> expected = slow(maker.plan(), long_sequence);
    options.key_type = options.value_type = plan::CacheType::F32;
    EXPECT_LT(largest_difference(fast(maker.plan(), long_sequence), expected), 5e-6 * example.value_spread);
    // Halves are off by up to 2^-11 of a value, and the largest values here are about 4.
    options.key_type = options.value_type = plan::CacheType::F16;
    EXPECT_LT(largest_difference(fast(maker.plan(), long_sequence), expected), 1e-3 * example.value_spread);
    // Bytes are off by up to 1/254 of the largest value near them. An error in a key moves a result about as
    // much.
    for (const auto keys : {plan::CacheType::F32, plan::CacheType::Q8_0}) {
      options.key_type = keys;
      options.value_type = plan::CacheType::Q8_0;
      EXPECT_LT(largest_difference(fast(maker.plan(), long_sequence), expected),
                (keys == plan::CacheType::F32 ? 4.0 : 8.0) / 254 * example.value_spread);
    }
  }
}

TEST_P(Attention, InFourBitsLosesLittleToOneLargeChannel) {
  constexpr int tokens = 150;
  for (const auto& [size, is_latent] : {std::pair{64, false}, {96, false}, {64, true}}) {
    PlanMaker maker;
    const auto rows = [&, width = size](float first_channel) {
      plan::Floats x = maker.normal(size_t{tokens} * width);
      for (size_t at = 0; at < x.size(); at += width) x[at] *= first_channel;
      return maker.rows(x, width);
    };
    const auto queries = rows(0);
    const auto keys = rows(20);
    const auto cache = maker.add(plan::StoreKv{1, size, size}, {keys, is_latent ? keys : rows(20)}, 0);
    maker.add(plan::Attention{1, 0.1f}, {queries, cache}, size);
    options.key_type = options.value_type = plan::CacheType::Q4_0;
    // Sixteen levels leave 0.08 of evenly spread keys, whose spread is 2.7 here. That moves a score by 0.17,
    // and so a result by about as much. With no rotation it would be 0.3.
    EXPECT_LT(relative_error(fast(maker.plan(), tokens), slow(maker.plan(), tokens)), 0.22) << size;
  }
}

TEST(Footprint, CountsALatentOnceAndFourBitsAsAThirdOfSixteen) {
  const auto page_bytes = [](bool is_latent, plan::CacheType type) {
    PlanMaker maker;
    AttentionCase{{.heads = 1, .scale = 1}, {1, 576, 512}, 1, 1, is_latent}.add_to(maker);
    const plan::BackendOptions options{.key_type = type, .value_type = type};
    const size_t taken = cpu::KvCache(maker.plan(), cpu::default_kernels().attention, options).page_stride();
    EXPECT_NEAR(1.0 * plan::footprint(maker.plan(), options).page / taken, 1, 0.15);
    return taken / plan::page_size;
  };
  EXPECT_LT(page_bytes(true, plan::CacheType::F16), 2 * 576 + 8);
  EXPECT_LT(page_bytes(false, plan::CacheType::Q4_0), page_bytes(false, plan::CacheType::F16) / 3);
}

TEST_P(Attention, HasTheSameBitsInAnyBatch) {
  for (const AttentionCase& example : attention_cases()) {
    PlanMaker maker;
    example.add_to(maker);
    for (const auto type :
         {plan::CacheType::F16, plan::CacheType::F32, plan::CacheType::Q8_0, plan::CacheType::Q4_0}) {
      options.key_type = options.value_type = type;
      expect_same_bits_however_run(maker.plan(), long_sequence, {1, 3, 17, 101});
    }
  }
}

TEST_P(Attention, IgnoresWhatAnEarlierSequenceLeftInItsPages) {
  PlanMaker maker;
  plan::Floats table = maker.normal(size_t{6} * 8);
  table.back() = std::nanf("");
  const auto x = maker.rows(table, 8);
  maker.add(plan::Attention{1, 1}, {x, maker.add(plan::StoreKv{1, 8, 8}, {x, x}, 0)}, 8);
  for (const auto type :
       {plan::CacheType::F16, plan::CacheType::F32, plan::CacheType::Q8_0, plan::CacheType::Q4_0}) {
    options.key_type = options.value_type = type;
    const auto backend = cpu::Device(GetParam()).compile(maker.plan(), options);
    EXPECT_TRUE(std::isnan(in_chunks(*backend, options, std::vector<Token>(64, 5), 64).back()));
    EXPECT_EQ(largest_difference(in_chunks(*backend, options, counting(5), 1), fast(maker.plan(), 5)), 0);
  }
}

TEST_P(Attention, PassesOnANaNFromTheIndexer) {
  PlanMaker maker;
  const auto x = maker.rows(maker.normal(size_t{6} * 8), 8);
  const auto weight = maker.add(plan::Constant{{std::nanf("")}}, {}, 1);
  const auto selection =
      maker.add(plan::SelectKeys{}, {x, weight, maker.add(plan::StoreKv{1, 8, 0}, {x, x}, 0)}, 2);
  maker.add(plan::Attention{1, 1, plan::Selected{}},
            {x, maker.add(plan::StoreKv{1, 8, 8}, {x, x}, 0), selection}, 8);
  EXPECT_TRUE(std::isnan(fast(maker.plan(), 6).back()));
  EXPECT_TRUE(std::isnan(slow(maker.plan(), 6).back()));
}

/// Two blocks of queries, the second of which fills no vector.
constexpr int long_text = 259;

void add_full_attention(PlanMaker& maker, int heads, int size) {
  const int width = heads * size;
  const auto rows = [&] { return maker.rows(maker.normal(size_t{long_text} * width), width); };
  maker.add(plan::FullAttention{heads, 0.4f}, {rows(), rows(), rows()}, width);
}

TEST_P(Attention, AnEncodersMatchesTheReferenceAtAnyLengthAndHeadSize) {
  for (const auto& [size, tokens] : {std::pair{32, 1}, {32, 23}, {7, 9}, {21, long_text}}) {
    PlanMaker maker;
    add_full_attention(maker, 2, size);
    EXPECT_LT(largest_difference(fast(maker.plan(), tokens), slow(maker.plan(), tokens)), 5e-6) << tokens;
  }
}

TEST_P(Attention, AnEncodersHasTheSameBitsAmongOtherTextsAndForItsFirstTokenAlone) {
  constexpr int width = 3 * 12;
  PlanMaker maker;
  add_full_attention(maker, 3, 12);
  const std::vector<float> alone = fast(maker.plan(), long_text);
  const std::vector<Token> tokens = counting(long_text);
  options.threads = 3;
  const auto backend = cpu::Device(GetParam()).compile(maker.plan(), options);
  EXPECT_EQ(largest_difference(among_other_texts(*backend, options, tokens), alone), 0);
  const plan::Span first{.tokens = tokens, .wanted = 1, .wants_first = true};
  EXPECT_EQ(largest_difference(backend->run({&first, 1}).front(), std::span(alone).first(width)), 0);
}

TEST_P(Attention, OfPatchesIsRoundedAsACacheIsAndKeepsItsBits) {
  for (const int size : {7, 40}) {
    PlanMaker maker;
    const auto rows = [&](int heads) {
      return maker.rows(maker.normal(size_t{long_text} * heads * size), heads * size);
    };
    maker.add(plan::FullAttention{.heads = 4, .scale = 0.2f, .sharing = 2}, {rows(4), rows(2), rows(2)},
              4 * size);
    plan::Plan tower = maker.plan();
    tower.inputs = {"pixels"};
    const std::vector<float> expected = slow(tower, long_text);
    options.threads = 1;
    options.key_type = plan::CacheType::F32;
    EXPECT_LT(largest_difference(fast(tower, long_text), expected), 5e-6) << size;
    options.key_type = plan::CacheType::F16;
    const std::vector<float> rounded = fast(tower, long_text);
    EXPECT_LT(largest_difference(rounded, expected), 1e-3) << size;  // As for a cache, above.
    EXPECT_GT(largest_difference(rounded, expected), 5e-6) << size;

    options.threads = 3;
    const auto backend = cpu::Device(GetParam()).compile(tower, options);
    EXPECT_EQ(largest_difference(among_other_texts(*backend, options, counting(long_text)), rounded), 0);
  }
}

TEST_P(Attention, AnEncodersWindowAndBiasMatchTheReferenceAndKeepTheBitsOfItsFirstToken) {
  constexpr int heads = 4;
  constexpr int size = 5;
  for (const auto& [radius, reach] : {std::pair{0, 0}, {3, 0}, {40, 9}, {1000, 70}}) {
    PlanMaker maker;
    const auto rows = [&](int width) { return maker.rows(maker.normal(size_t{long_text} * width), width); };
    plan::FullAttention op{.heads = heads, .scale = 0.4f, .sharing = 2, .radius = radius};
    if (reach > 0) op.bias = {{0.1f, 0.01f, 0, 0.03f}, reach, maker.normal(heads * (2 * reach + 1))};
    maker.add(op, {rows(heads * size), rows(2 * size), rows(2 * size)}, heads * size);
    const std::vector<float> all = fast(maker.plan(), long_text);
    EXPECT_LT(largest_difference(all, slow(maker.plan(), long_text)), 5e-6) << radius;

    const std::vector<Token> tokens = counting(long_text);
    const auto backend = cpu::Device(GetParam()).compile(maker.plan(), options);
    const plan::Span first{.tokens = tokens, .wanted = 1, .wants_first = true};
    EXPECT_EQ(largest_difference(backend->run({&first, 1}).front(), std::span(all).first(heads * size)), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, Attention, ::testing::ValuesIn(kernels_under_test()), isa_name);

}  // namespace
}  // namespace norma::testing
