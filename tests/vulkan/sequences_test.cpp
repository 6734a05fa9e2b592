#include "vulkan/rig.h"

namespace norma::testing {
namespace {

class VulkanSequences : public OnVulkan {
 protected:
  static constexpr int tokens = 300;  // More than a segment of keys, and than two launches of a recurrence.

  VulkanSequences() { options = {.batch_size = tokens, .context = 320, .sequences = 3, .pages = 15}; }

  void add_attention(plan::Attention op, int count, int key_size, int value_size, float spread = 1) {
    const plan::NodeId cache =
        maker.add(plan::StoreKv{1, key_size, value_size},
                  {random_rows(count, key_size, spread), random_rows(count, value_size, spread)}, 0);
    maker.add(op, {random_rows(count, op.heads * key_size, 1 / spread), cache}, op.heads * value_size);
  }
};

TEST_F(VulkanSequences, AttentionMergesSegmentsInTheSameOrderWhateverTheRoom) {
  options.key_type = options.value_type = CacheType::F32;
  const plan::Attention causal{.heads = 3, .scale = 0.4f, .sinks = {1, -1, 0}, .bias = {{0.01f, 0, 0.1f}}};
  const plan::Attention windowed{.heads = 1, .scale = 0.4f, .mask = plan::Window{21}, .score_cap = 2};
  const plan::Attention chunked{.heads = 1, .scale = 0.4f, .mask = plan::Window{100, true}};
  for (const plan::Attention& op : {causal, windowed, chunked}) {
    add_attention(op, tokens, 10, 5);
    const plan::Plan plan = with_output(maker.plan(), plan::port::result);
    EXPECT_LT(error_of(plan, tokens, op.heads > 1 ? 290 : 37), 2e-5);
  }
}

TEST_F(VulkanSequences, ACacheOfHalvesHasLargeHeadsAndTheRangeOfFloats) {
  options.batch_size = 20;
  for (const float spread : {1e-12f, 1e12f}) {
    add_attention({.heads = 2, .scale = 0.08f}, 20, 150, 140, spread);
    EXPECT_LT(error_of(with_output(maker.plan(), plan::port::result), 20, 7), 2e-5)
        << "the reference rounds alike";
  }
}

TEST_F(VulkanSequences, WhatAPageHeldBeforeChangesNothing) {
  plan::Floats values = maker.normal(20 * 8);
  std::fill(values.begin() + 10 * 8, values.end(), NAN);
  const plan::NodeId x = maker.rows(values, 8);
  maker.add(plan::Attention{.heads = 1, .scale = 0.3f}, {x, maker.add(plan::StoreKv{1, 8, 8}, {x, x}, 0)}, 8);
  const auto backend = on_vulkan(maker.plan(), options);
  const plan::Floats clean = in_chunks(*backend, options, counting(10), 10);
  const plan::Floats spoiled = in_chunks(*backend, options, counting(20), 20);
  EXPECT_EQ(largest_difference(clean, std::span(spoiled).first(80)), 0);
  EXPECT_TRUE(std::isnan(spoiled[80]));
  EXPECT_EQ(largest_difference(clean, in_chunks(*backend, options, counting(10), 3)), 0);
}

/// As the encoder does over a reply, in a plan that also has its decoder.
TEST_F(VulkanSequences, AnEncoderSeesOnlyItsSpanWhereverThatStarts) {
  options = {.batch_size = 9, .context = 320, .key_type = CacheType::F32, .value_type = CacheType::F32};
  const plan::NodeId x = random_rows(tokens, 8);
  maker.add(plan::FullAttention{.heads = 2, .scale = 0.5f}, {x, x, x}, 8);
  const plan::Floats exact =
      in_chunks(*reference::compile(maker.plan(), options), options, counting(tokens), 9);
  EXPECT_LT(largest_difference(run_with(plain_abilities(), maker.plan(), tokens, 9), exact), 1e-5);
}

TEST_F(VulkanSequences, RecurrencesCarryTheirStateFromLaunchToLaunch) {
  constexpr int size = 9;
  const plan::NodeId mixed = maker.add(plan::CausalConv{4, maker.normal(4 * 4 * size, 0.5f)},
                                       {random_rows(tokens, 4 * size)}, 4 * size);
  const plan::NodeId gates = random_rows(tokens, 2);
  const plan::NodeId delta = maker.add(plan::GatedDelta{1, 2, size, 1e-6f, {-0.02f, -1}},
                                       {mixed, random_rows(tokens, 2), gates}, 2 * size);
  const plan::NodeId scan =
      maker.add(plan::SelectiveScan{2, size, size, 1, {-0.02f, -1}, {1, -2}}, {mixed, gates}, 2 * size);
  for (const plan::NodeId shown : {delta, scan})
    EXPECT_LT(error_of(exposing(maker.plan(), {shown}), tokens, 149), 2e-5);
}

TEST_F(VulkanSequences, AStateMayHaveMoreRowsThanUsual) {
  options.batch_size = 4;
  maker.add(plan::SelectiveScan{1, 3, 130, 1, {-0.5f}, {1}}, {random_rows(4, 263), random_rows(4, 1)}, 3);
  EXPECT_LT(error_of(maker.plan(), 4, 3), 2e-5);
}

}  // namespace
}  // namespace norma::testing
