// Models on the CPU and several emulated GPUs.

#include "engine/loading/placement.h"
#include "engine/loading/gpu_fit.h"

#include <fmt/ranges.h>

#include "api/foreign/device_names.h"
#include "cluster/ring.h"
#include "engine/loading/model_runner.h"
#include "plan/experts.h"
#include "support/errors.h"
#include "support/large_models.h"
#include "support/running.h"
#include "verify/emulated_gpu.h"

namespace norma::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Placing : public ::testing::Test {
 protected:
  Placing() {
    options.on_notice = [this](std::string_view line) { notices += fmt::format("{}\n", line); };
    emulated_gpu.others.assign(2, emulated_gpu.device);
  }
  ~Placing() override { emulated_gpu = {}; }

  /// Against the oracle, and then in other batches.
  void expect_right_and_repeatable(const Fixture& fixture) {
    notices.clear();
    engine::ModelRunner model(fixture.plan(), options);
    const plan::BackendOptions& sizes = model.options();
    const std::span tokens = std::span(fixture.tokens).first(12);
    const std::vector<float> rows = in_chunks(model.backend(), sizes, tokens, 12);
    EXPECT_LT(largest_difference(rows, std::span(fixture.logits).first(rows.size())), 1e-4) << notices;
    EXPECT_EQ(rows, among_others(model.backend(), sizes, tokens)) << notices;
  }

  /// The place of each matrix that has this in its name, in order.
  std::vector<size_t> places_of(const plan::Plan& plan, std::string_view name) const {
    std::vector<size_t> places;
    const engine::Layout layout = engine::choose_layout(plan, options, runtime);
    for (const auto& segment : arranged(plan, layout, options.placement).segments) {
      for (const plan::Node& node : segment.plan.nodes) {
        if (node.traits().weights != nullptr && node.name.find(name) != std::string::npos)
          places.push_back(segment.place);
      }
    }
    return places;
  }

  /// For the CPU, and then for each GPU.
  std::vector<int> layers_by_place(const plan::Plan& plan) const {
    std::vector<int> layers(4);
    for (const size_t place : places_of(plan, "attn_q")) ++layers[place];
    return layers;
  }

  engine::Runtime runtime;
  std::string notices;
  engine::LoadOptions options = ModelOptions{.threads = 2,
                                             .context = 64,
                                             .batch_size = 32,
                                             .sequences = 3,
                                             .cache_tokens = 3 * 64,
                                             .key_type = CacheType::F32,
                                             .value_type = CacheType::F32};
};

TEST_F(Placing, EveryKindMatchesTheOracleInAnyBatch) {
  const PlacementOptions kinds[] = {
      {},
      {.n_cpu_moe = -1},
      {.n_cpu_moe = 1, .splits_layers = false, .main_gpu = 2},
      {.override_tensor = {"attn_k=CUDA2", "ffn_down.*exps=CPU", "^output=CPU"}, .tensor_split = {1, 1}}};
  for (const char* name : {"qwen35moe", "gpt-oss"}) {
    for (const PlacementOptions& kind : kinds) {
      options.placement = kind;
      expect_right_and_repeatable(Fixture(name));
    }
  }
}

TEST_F(Placing, AsMemoryShrinksExpertsLeaveBeforeAnyLayerDoes) {
  const Fixture fixture("gpt-oss");
  const plan::Plan plan = fixture.plan();
  emulated_gpu.others.clear();
  options.placement.fit_target = {0};
  const auto bytes_with = [&](int of_first, int of_second) {
    const plan::BackendOptions sizes = engine::ModelRunner(plan, options).options();
    engine::Layout layout = engine::Layout::whole(plan, {&runtime.cpu(), &runtime.gpu(BackendKind::Auto)}, 1);
    layout.layers[0].experts = of_first;
    layout.layers[1].experts = of_second;
    return arranged(plan, layout, {}).footprint_at(1, sizes).with_pages(sizes.pages, sizes);
  };
  const uint64_t for_three = bytes_with(0, 3);
  const uint64_t for_none = bytes_with(0, 0);

  emulated_gpu.device.free_memory = for_three;
  expect_right_and_repeatable(fixture);
  EXPECT_THAT(notices, HasSubstr("of weights) runs the experts of layer 0; 1 of layer 1's 4 experts\n"));
  EXPECT_THAT(notices, HasSubstr("free) runs layers 0-1; the head; 3 of layer 1's 4 experts\n"));
  emulated_gpu.device.free_memory = for_none;
  expect_right_and_repeatable(fixture);
  EXPECT_THAT(notices, HasSubstr("free) runs layers 0-1; the head\n"));
  emulated_gpu.device.free_memory = for_none - 1;
  expect_right_and_repeatable(fixture);
  EXPECT_THAT(notices, HasSubstr("of weights) runs layer 0;"));
  options.placement.fit = false;
  EXPECT_THAT([&] { engine::ModelRunner(plan, options); }, FailsWith("MiB free"));
}

TEST_F(Placing, SharesAreLlamaCpps) {
  const plan::Plan plan = Fixture("gemma3-62-layers").plan();
  const auto counts = [&] { return layers_by_place(plan); };
  options.placement.tensor_split = {3, 1};  // Of 63, with the head, those below 47.25 go to the first.
  EXPECT_THAT(counts(), ElementsAre(0, 48, 14, 0));
  options.gpu_layers = 7;
  EXPECT_THAT(counts(), ElementsAre(55, 6, 1, 0));
  options.placement = {.splits_layers = false, .main_gpu = 1};
  EXPECT_THAT(counts(), ElementsAre(55, 0, 7, 0));
  options.placement.main_gpu = 3;
  EXPECT_THAT(counts, FailsWith("the main GPU is 3, but the last is 2"));

  options.placement = {};
  options.gpu_layers = -1;
  emulated_gpu.others[1].free_memory *= 2;
  const std::vector<int> by_memory = counts();
  EXPECT_NEAR(by_memory[1], 16, 1);
  EXPECT_NEAR(by_memory[3], 31, 1);
}

TEST_F(Placing, SharesDivideOnlyARanksOwnLayers) {
  const cluster::Ring ring =
      cluster::ring_for(Fixture("gemma3-62-layers").plan(), std::vector<uint64_t>{1, 1});
  options.placement.tensor_split = {1, 1};
  for (const auto& segment : ring.partition.segments) {
    const std::vector<int> layers = layers_by_place(segment.plan);
    EXPECT_GT(layers[1], 10);
    EXPECT_NEAR(layers[1], layers[2], 2);
  }
}

TEST_F(Placing, OnlyTheDevicesThatAreNamedAreUsed) {
  const plan::Plan plan = Fixture("gemma3-62-layers").plan();
  const auto layers_on = [&](const std::vector<std::string>& names, const PlacementOptions& beside = {}) {
    options.placement = beside;
    EXPECT_TRUE(keep_to_devices(names, options));
    return layers_by_place(plan);
  };
  EXPECT_THAT(layers_on({"CUDA0"}), ElementsAre(0, 62, 0, 0));
  EXPECT_THAT(layers_on({"CUDA1"}), ElementsAre(0, 0, 62, 0));
  EXPECT_THAT(layers_on({"CUDA0", "CUDA2"}), ElementsAre(0, 32, 0, 30));
  EXPECT_THAT(layers_on({"CUDA1", "CUDA2"}, {.tensor_split = {3, 1}}), ElementsAre(0, 0, 48, 14));
  EXPECT_THAT(layers_on({"CUDA1", "CUDA2"}, {.splits_layers = false, .main_gpu = 1}),
              ElementsAre(0, 0, 0, 62));
  EXPECT_THAT(layers_on({"none"}), ElementsAre(62, 0, 0, 0));
  EXPECT_THAT([&] { layers_on({"CUDA3"}); }, FailsWith("the main GPU is 3, but the last is 2"));
  EXPECT_THAT([&] { layers_on({"CUDA1"}, {.main_gpu = 1}); }, FailsWith("the last that -dev lists is 0"));
}

TEST_F(Placing, AModelOnOneGpuOpensNoOther) {
  options.placement = {.splits_layers = false, .main_gpu = 1};
  const engine::ModelRunner model(Fixture("llama").plan(), options);
  EXPECT_THAT(emulated_gpu.opened, ElementsAre(1));
}

TEST_F(Placing, LayersThatWereAskedForLeaveAUsefulContext) {
  const plan::Plan plan = models::describe(Fixture("llama").file, 1 << 14);
  emulated_gpu.others.clear();
  options = ModelOptions{.threads = 1, .sequences = 1, .gpu_layers = 99};
  options.placement.fit_target = {1 << 20};  // All of it, so only what is needed is taken.
  EXPECT_EQ(engine::ModelRunner(plan, options).options().context, 4096);
  options.placement.fit_ctx = 512;
  EXPECT_EQ(engine::ModelRunner(plan, options).options().context, 512);
}

TEST_F(Placing, TheFirstOverrideThatMatchesWins) {
  const plan::Plan plan = Fixture("qwen2moe").plan();
  options.placement = {
      .override_tensor = {R"(blk\.0\.ffn_up_exps=CUDA1)"}, .n_cpu_moe = 1, .splits_layers = false};
  EXPECT_THAT(places_of(plan, "ffn_up_exps"), ElementsAre(2, 1));
  EXPECT_THAT(places_of(plan, "ffn_down_exps"), ElementsAre(0, 1));
  EXPECT_THAT(places_of(plan, "ffn_down_shexp"), ElementsAre(1, 1));
  options.placement = {.n_cpu_ffn = 1, .splits_layers = false};
  EXPECT_THAT(places_of(Fixture("llama").plan(), "ffn_gate"), ElementsAre(0, 1));
  options.placement = {.override_tensor = {"exps=CUDA3"}};
  EXPECT_THAT([&] { places_of(plan, ""); }, FailsWith("-ot names GPU 3, but the last is 2"));
}

TEST_F(Placing, ASharedExpertNeedNotWaitForTheCpu) {
  const plan::Plan plan = Fixture("qwen2moe").plan();
  options.placement = {.n_cpu_moe = 1, .splits_layers = false};
  const plan::Partition cut =
      arranged(plan, engine::choose_layout(plan, options, runtime), options.placement);
  ASSERT_EQ(cut.segments.size(), 4);
  EXPECT_EQ(cut.segments[1].place, engine::host_place);
  EXPECT_THAT(cut.segments[2].plan.nodes,
              ::testing::Contains(::testing::Field(&plan::Node::name, "blk.0.ffn_down_shexp")));
  for (const plan::Port source : cut.segments[2].sources) EXPECT_EQ(source.segment, 0);
}

TEST_F(Placing, AnIntegratedGpuLeavesMostOfMemoryAndCountsAgainstTheHosts) {
  struct Gpu final : plan::Device {
    bool is_integrated = false;
    std::string_view name() const override { return "GPU"; }
    uint64_t free_memory() const override { return uint64_t{4} << 30; }
    bool shares_memory() const override { return is_integrated; }
    plan::Footprint footprint(const plan::Plan& plan, const plan::BackendOptions& sizes) const override {
      return plan::footprint(plan, sizes);
    }
    std::unique_ptr<plan::Backend> compile(plan::Plan, const plan::BackendOptions&) override {
      return nullptr;
    }
  } gpu;
  const plan::Plan plan = models::describe(Fixture("llama").file, 1 << 24);
  options = engine::LoadOptions();
  const auto sizes_on = [&](bool is_integrated) {
    gpu.is_integrated = is_integrated;
    return place(plan, fitted_layout(plan, {&runtime.cpu(), &gpu}, options), options, runtime).sizes;
  };
  const plan::BackendOptions discrete = sizes_on(false);
  const plan::BackendOptions integrated = sizes_on(true);
  const uint64_t page = plan::footprint(plan, discrete).page;
  EXPECT_GT(discrete.pages * page, gpu.free_memory() / 4);
  EXPECT_LE(integrated.pages * page, gpu.free_memory() / 4);
  EXPECT_LT(integrated.weight_memory.in_all + integrated.pages * page / 2, discrete.weight_memory.in_all);
}

TEST_F(Placing, LargeModelsFillACardOfAnySize) {
  emulated_gpu.others.clear();
  const auto on_notice = options.on_notice;
  options = engine::LoadOptions();
  options.on_notice = on_notice;
  for (const plan::Plan& plan : {qwen36_35b_a3b().plan(0), gpt_oss_120b().plan(0)}) {
    for (const uint64_t gibibytes : {8, 12, 16, 24}) {
      const uint64_t card = gibibytes << 30;
      constexpr uint64_t drivers_own = 400 << 20;
      emulated_gpu.device = {"a card", 48, 99 << 10, card, card - drivers_own, 0, 2 << 20};
      notices.clear();
      const engine::Runtime machine;
      const engine::Layout layout = engine::choose_layout(plan, options, machine);
      const engine::Placed placed = place(plan, layout, options, machine);
      const uint64_t taken =
          placed.partition.footprint_at(1, placed.sizes).with_pages(placed.sizes.pages, placed.sizes);
      RecordProperty(fmt::format("{} layers on {} GiB", layout.layers.size() - 1, gibibytes), notices);
      EXPECT_FALSE(layout.uses(engine::host_place)) << notices;
      EXPECT_GE(placed.sizes.context, 4096) << notices;
      EXPECT_LT(taken, card - drivers_own) << notices;
      EXPECT_GT(taken + drivers_own, card / 10 * 9) << notices;
    }
  }
}

}  // namespace
}  // namespace norma::testing
