// The engine with BackendKind::Cuda, on the emulator.

#include <ranges>

#include "api/foreign/foreign.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/device.h"
#include "backends/cuda/trust/trust.h"
#include "engine/engine.h"
#include "engine/loading/placement.h"
#include "inspection/verify.h"
#include "plan/profile.h"
#include "support/draft_heads.h"
#include "support/errors.h"
#include "support/events.h"
#include "support/fixtures.h"
#include "support/plan_maker.h"
#include "support/running.h"
#include "verify/emulated_gpu.h"

namespace norma::testing {
namespace {

constexpr auto on_cuda = BackendKind::Cuda;

TEST(Cuda, RunsAnyNumberOfTheLastLayers) {
  const Fixture fixture("llama");
  for (const int layers : {-1, 0, 1, 99}) {
    engine::ModelRunner model(fixture.file, ModelOptions{.threads = 1,
                                                         .context = Fixture::context,
                                                         .batch_size = 32,
                                                         .sequences = 1,
                                                         .key_type = CacheType::F32,
                                                         .value_type = CacheType::F32,
                                                         .backend = on_cuda,
                                                         .gpu_layers = layers});
    EXPECT_EQ(model.is_on_gpu(), layers != 0);
    EXPECT_LT(
        largest_difference(in_chunks(model.backend(), model.options(), fixture.tokens, 32), fixture.logits),
        1e-4);
  }
}

TEST(Cuda, RunsThroughTheLibraryWithTheOptionsOfCAndPython) {
  const Fixture fixture("olmo-clamped");
  for (const int layers : {-1, 1}) {
    const auto options = fmt::format(
        R"({{"device": "cuda", "gpu_layers": {}, "threads": 1, "context": 64, "key_type": "f32", "value_type": "f32"}})",
        layers);
    std::string log;
    const Model model(fixture_folder() / "olmo-clamped.gguf", foreign::model_options(options),
                      {.on_log = [&](std::string_view line) { log += line; }});
    EXPECT_THAT(log, ::testing::HasSubstr("runs on the GPU"));
    EXPECT_LT(largest_difference(model.logits(fixture.tokens).values, fixture.logits), 1e-4);
  }
}

TEST(Cuda, ALoadCanBeCancelledAfterAnyMatrix) {
  Progress last{};
  const Callbacks impatient{.on_progress = [&](const Progress& now) { last = now; },
                            .is_cancelled = [&] { return last.done > 0; }};
  EXPECT_THROW(Model(fixture_folder() / "llama.gguf", {.backend = on_cuda}, impatient), Interrupted);
  EXPECT_LT(last.done, last.total / 2);
}

TEST(Cuda, FitsTheContextToItsMemoryAndSaysWhatItChanges) {
  const plan::Plan plan = Fixture("llama").plan();
  std::string notices;
  engine::LoadOptions options = ModelOptions{.sequences = 1,
                                             .value_type = CacheType::F32,
                                             .backend = on_cuda,
                                             .on_notice = [&](std::string_view line) { notices += line; }};
  options.placement.fit_target = {0};
  const plan::Footprint bytes = cuda::Device().footprint(plan, engine::ModelRunner(plan, options).options());
  EXPECT_THAT(notices, ::testing::HasSubstr("without its tensor cores"));

  const cuda::DeviceInfo usual = emulated_gpu.device;
  emulated_gpu.device.free_memory = bytes.weights + 2 * bytes.page;
  EXPECT_EQ(engine::ModelRunner(plan, options).options().context, 2 * plan::page_size);
  EXPECT_THAT(notices, ::testing::HasSubstr("room for a context of 128 tokens"));
  options.context = Fixture::context;
  EXPECT_THAT([&] { engine::ModelRunner(plan, options); }, FailsWith("lower -ngl or -c"));
  emulated_gpu.device = usual;
}

TEST(Cuda, NamesOnceEachKindOfOpThatItLeavesToTheCpu) {
  const auto notices_of = [](const std::string& name, int gpu_layers) {
    std::vector<std::string> lines;
    ModelOptions options{.sequences = 1, .backend = on_cuda};
    options.gpu_layers = gpu_layers;
    options.on_notice = [&](std::string_view line) { lines.emplace_back(line); };
    const engine::ModelRunner model(Fixture(name).plan(), options);
    return lines;
  };
  using ::testing::ElementsAre;
  using ::testing::HasSubstr;
  EXPECT_THAT(
      notices_of("bloom", -1),
      ElementsAre("CUDA has no kernel for attention with a bias by distance, as in 'blk.0.attn', so the "
                  "CPU runs that"));
  EXPECT_THAT(notices_of("apertus", 1),
              ElementsAre(HasSubstr("the CPU"), HasSubstr("CUDA0"), HasSubstr("xIELU, as in 'blk.1.")));
  EXPECT_THAT(notices_of("llama", -1), ElementsAre());
}

TEST(Cuda, TakesAsManyLayersAsFitUnlessTold) {
  const plan::Plan plan = Fixture("llama").plan();
  std::string notices;
  engine::LoadOptions options = ModelOptions{.context = plan::page_size,
                                             .sequences = 1,
                                             .backend = BackendKind::Auto,
                                             .on_notice = [&](std::string_view line) { notices += line; }};
  options.placement.fit_target = {0};
  options.cache_tokens = plan::page_size;
  const plan::BackendOptions sizes = engine::ModelRunner(plan, options).options();
  const engine::Runtime runtime;
  const auto layers_in_room_for = [&](int layers, int more_bytes) {
    const plan::Partition split = engine::split_by_layers(plan, layers, runtime.cpu(), runtime.gpu(on_cuda));
    emulated_gpu.device.free_memory = split.footprint_at(1, sizes).with_pages(1, sizes) + more_bytes;
    const engine::Layout layout = engine::choose_layout(plan, options, runtime);
    return std::ranges::count(layout.layers | std::views::take(2), 1, &engine::Layout::Layer::place);
  };
  const cuda::DeviceInfo usual = emulated_gpu.device;
  EXPECT_EQ(layers_in_room_for(-1, 0), 2);
  EXPECT_EQ(notices, "");
  EXPECT_EQ(layers_in_room_for(1, 0), 1);
  EXPECT_TRUE(engine::ModelRunner(plan, options).is_on_gpu());
  EXPECT_THAT(notices, ::testing::HasSubstr("MiB free) runs layer 1; the head"));
  EXPECT_NE(inspection::verify(plan.file, options, [](const inspection::Check&) {}), "CUDA");
  EXPECT_EQ(layers_in_room_for(1, -1), 0);
  EXPECT_FALSE(engine::ModelRunner(plan, options).is_on_gpu());
  options.gpu_layers = 99;
  EXPECT_THAT([&] { engine::ModelRunner(plan, options); }, FailsWith("lower -ngl or -c"));
  emulated_gpu.device = usual;

  plan::Profile profile;
  options.profile = &profile;
  EXPECT_FALSE(engine::ModelRunner(plan, options).is_on_gpu());
}

TEST(Cuda, FallsBackToTheCpuByDefaultAndSaysWhy) {
  const plan::Plan plan = Fixture("llama").plan();
  const auto notices_on_the_cpu = [&] {
    std::string notices;
    const engine::LoadOptions options =
        ModelOptions{.sequences = 1, .backend = BackendKind::Auto, .on_notice = [&](std::string_view line) {
                       notices += line;
                     }};
    EXPECT_FALSE(engine::ModelRunner(plan, options).is_on_gpu());
    return notices;
  };
  cuda::trusted_device();
  emulated_gpu.taken_unseen = emulated_gpu.device.free_memory;
  EXPECT_THAT(notices_on_the_cpu(), ::testing::HasSubstr("out of memory"));
  emulated_gpu.taken_unseen = 0;
  const int usual = std::exchange(emulated_gpu.device.multiprocessors, 0);
  EXPECT_EQ(notices_on_the_cpu(), "the driver is too old, so the CPU runs the model");
  emulated_gpu.device.multiprocessors = usual;
}

TEST(Cuda, TakesOneContextOrAUsefulOneForEachSequence) {
  const Fixture fixture("llama");
  const auto pages_for = [&](int sequences) {
    return engine::ModelRunner(fixture.file,
                               ModelOptions{.context = 3 * 4096, .sequences = sequences, .backend = on_cuda})
        .options()
        .pages;
  };
  EXPECT_EQ(pages_for(2), 3 * 4096 / plan::page_size);
  EXPECT_EQ(pages_for(5), 5 * 4096 / plan::page_size);
}

TEST(Cuda, SpeculationAndThePrefixCacheChangeNoToken) {
  const Fixture fixture("qwen35");
  const auto generated = [&](engine::Engine& engine) {
    engine::Request request{.prompt = fixture.tokens};
    request.max_tokens = 12;
    request.sampling.seed = 1;
    Result result;
    for (const Event& event : events_of(engine, request)) result.add(event);
    return result.outputs[0].tokens;
  };
  engine::LoadOptions sizes =
      ModelOptions{.threads = 1, .context = 128, .batch_size = 32, .sequences = 1, .backend = on_cuda};
  sizes.speculate = false;
  engine::Engine plain(fixture.file, sizes);
  const std::vector<Token> expected = generated(plain);
  ASSERT_EQ(expected.size(), 12);
  sizes.speculate = true;
  engine::Engine drafting(fixture.file, sizes, fixture.file);
  EXPECT_EQ(generated(drafting), expected);
  EXPECT_EQ(generated(drafting), expected);
}

TEST(Cuda, EachKindOfDraftHeadChangesNoToken) {
  for (const char* name : {"mtp-qwen35", "eagle3", "dflash", "gemma4-assistant"}) {
    const HeadFixture fixture(name);
    const auto generated = [&](bool speculates) {
      const ModelOptions options{.threads = 1,
                                 .context = 64,
                                 .batch_size = 32,
                                 .sequences = 1,
                                 .speculate = speculates,
                                 .backend = on_cuda};
      engine::Engine engine(fixture.model_file, options, fixture.head_file);
      Result result;
      for (const Event& event : events_of(engine, {{.max_tokens = 5, .sampling = {.seed = 1}}, {1, 2, 3}}))
        result.add(event);
      return result.outputs[0].tokens;
    };
    EXPECT_EQ(generated(true), generated(false)) << name;
  }
}

TEST(Cuda, PassesVerifyWhichStillSeesAWrongProduct) {
  const auto failures = [](float scale) {
    PlanMaker maker;
    auto x = maker.rows(maker.normal(size_t{8} * 256), 256);
    for (const auto type : {gguf::TensorType::Q4_K, gguf::TensorType::BF16})
      x = maker.add(
          plan::MatMul{maker.random_matrix(type, 256, type == gguf::TensorType::Q4_K ? 256 : 32), 0.1f}, {x},
          type == gguf::TensorType::Q4_K ? 256 : 32);
    maker.add(plan::Attention{2, 0.25f}, {x, maker.add(plan::StoreKv{2, 16, 16}, {x, x}, 0)}, 32);
    plan::Plan plan = maker.plan();
    plan.vocabulary_size = 8;
    const auto compile = [=](plan::Plan changed, const plan::BackendOptions& options) {
      if (auto* product =
              changed.nodes.size() > 2 ? std::get_if<plan::MatMul>(&changed.nodes[2].op) : nullptr)
        product->scale *= scale;
      return cuda::Device().compile(std::move(changed), options);
    };
    int count = 0;
    inspection::verify(
        plan, compile, {.context = 20},
        [&](const inspection::Check& check) { count += check.failure.has_value(); },
        inspection::Operands::Halves);
    return count;
  };
  EXPECT_EQ(failures(1), 0);
  EXPECT_EQ(failures(1.02f), 1);
}

}  // namespace
}  // namespace norma::testing
