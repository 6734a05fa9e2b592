// The host's side: state, graphs, memory, and a split between two back ends.

#include "backends/gpu/memory.h"
#include "cuda/emulator/faults.h"
#include "cuda/rig.h"
#include "plan/partition.h"
#include "support/errors.h"
#include "support/fixtures.h"

namespace norma::testing {
namespace {

using CudaBackend = OnGpu;

/// Sequence 1 carries on from a copy of sequence 0's page and state.
void expect_to_carry_on_from_a_copy(plan::Backend& backend, std::span<const Token> tokens) {
  const auto run = [&](int sequence, int page, int position, int count) {
    const plan::Span span{sequence, {&page, 1}, position, tokens.subspan(position, count), 1};
    const auto output = backend.run({&span, 1}).front();
    return plan::Floats(output.begin(), output.end());
  };
  run(0, 3, 0, 5);
  plan::Floats state;
  backend.save_state(0, state);
  backend.copy_page(3, 7);
  const plan::Floats expected = run(0, 3, 5, 2);
  backend.restore_state(1, state);
  EXPECT_EQ(run(1, 7, 5, 2), expected);
}

TEST_F(CudaBackend, CarriesOnFromACopiedPageAndState) {
  for (const char* name : {"qwen35", "qwen4exp", "deepseek41"}) {
    SCOPED_TRACE(name);
    const Fixture fixture(name);
    expect_to_carry_on_from_a_copy(*compiled(fixture.plan()), fixture.tokens);
  }
}

TEST_F(CudaBackend, TakesTheLastLayersFromAnotherBackEnd) {
  options = exact_options();
  for (const char* name : {"qwen35", "gemma4-layer-inputs"}) {
    const Fixture fixture(name);
    const plan::Plan plan = fixture.plan();
    reference::Device host;
    cuda::Device gpu = first_gpu();
    const int layers = *std::ranges::max(plan.nodes, {}, &plan::Node::layer).layer + 1;
    const auto cut = std::ranges::find(plan.nodes, layers - 2, &plan::Node::layer) - plan.nodes.begin();
    const plan::Partition halves = partition(plan, [&](plan::NodeId id) -> plan::Device& {
      return id < cut ? static_cast<plan::Device&>(host) : gpu;
    });
    ASSERT_EQ(halves.segments.size(), 2);
    EXPECT_LT(gpu.footprint(halves.segments[1].plan, options).weights, gpu.footprint(plan, options).weights);
    const auto backend = compile(halves, options);
    EXPECT_LT(largest_difference(among_others(*backend, options, fixture.tokens), fixture.logits), 1e-4)
        << name;
    expect_to_carry_on_from_a_copy(*backend, fixture.tokens);
  }
}

TEST_F(CudaBackend, CopiesBackOnlyTheBestOutputsIfAskedTo) {
  constexpr int width = 8 * cuda::KeepBest::part_size + 5;
  constexpr int best = 40;
  plan::Floats table = maker.normal(size_t{3} * width);
  std::fill_n(table.begin() + 100, 70, 9);  // More ties than a part keeps.
  table[2 * width + 77] = -INFINITY;
  maker.add(plan::Scale{1}, {maker.rows(table, width)}, width);
  options.batch_size = 1;
  const auto backend = compiled(maker.plan());
  const auto run = [&](Token token, int count) {
    const int page = 0;
    const plan::Span span{.pages = {&page, 1}, .tokens = {&token, 1}, .wanted = 1, .best = count};
    return backend->run({&span, 1}).front();
  };
  const auto best_of = [](std::span<const float> row) {
    std::vector<std::pair<float, int>> order(width);
    for (int i = 0; i < width; ++i) order[i] = {-row[i], i};
    std::partial_sort(order.begin(), order.begin() + best, order.end());
    order.resize(best);
    return order;
  };
  for (const Token token : {0, 1}) {
    const std::span<const float> row = run(token, best);
    EXPECT_EQ(best_of(row), best_of(std::span(table).subspan(token * width)));
    EXPECT_GT(std::ranges::count(row, std::numeric_limits<float>::lowest()), width * 0.98);
  }
  EXPECT_EQ(run(2, best)[77], -INFINITY);
  EXPECT_EQ(largest_difference(run(1, 1000), std::span(table).subspan(width, width)), 0);
}

TEST_F(CudaBackend, NoWeightTypeGrowsByOverATenth) {
  const auto bytes_for = [&](gguf::TensorType type, int outputs) {
    maker = {};
    const plan::Matrix weight{type, 2048, outputs, 1, 0, nullptr};
    maker.add(plan::MatMul{weight}, {random_rows(1, 2048)}, outputs);
    const plan::Footprint bytes = first_gpu().footprint(maker.plan(), options);
    return static_cast<double>(bytes.weights - bytes.buffers) / static_cast<double>(weight.bytes());
  };
  for (const gguf::TensorType type : gguf::all_types())
    EXPECT_LT(bytes_for(type, 4096), 1.1) << gguf::info(type).name;
}

TEST_F(CudaBackend, AQuantizedCacheTakesItsOwnBits) {
  const auto x = random_rows(1, 128);
  maker.add(plan::Attention{1, 1}, {x, maker.add(plan::StoreKv{1, 128, 128}, {x, x}, 0)}, 128);
  const auto bits_with = [&](CacheType type) {
    options.key_type = options.value_type = type;
    return 8.0 * static_cast<double>(cuda::footprint(maker.plan(), options).page) /
           (plan::page_size * 2 * 128);
  };
  EXPECT_EQ(bits_with(CacheType::Q8_0), 8.75);
  EXPECT_EQ(bits_with(CacheType::Q4_0), 4.75);
}

/// These look inside the runtime, so they are always emulated.
class CudaHost : public OnGpu {
 protected:
  std::shared_ptr<EmulatedRuntime> runtime = std::make_shared<EmulatedRuntime>();
};

TEST_F(CudaHost, ReplaysOneGraphAndWaitsOnceForEachStep) {
  const Fixture fixture("llama");
  const auto backend = cuda::compile_on(runtime, fixture.plan(), options);
  const int waits = runtime->counts().waits;
  const plan::Floats logits = in_chunks(*backend, options, fixture.tokens, 1);
  EXPECT_EQ(runtime->counts().graphs_captured, 1);
  EXPECT_EQ(runtime->counts().graphs_launched, std::ssize(fixture.tokens));
  EXPECT_EQ(runtime->counts().waits - waits, std::ssize(fixture.tokens));
  EXPECT_EQ(logits, in_steps(*backend, options, fixture.tokens, {}));
}

TEST_F(CudaHost, LosesNoStepIfItsHostInterruptsACapture) {
  const Fixture fixture("qwen35");
  const auto tokens = std::span(fixture.tokens).first(3);
  int launches = 0;
  const auto interrupted = std::make_shared<cuda::emulator::FaultyRuntime>(runtime, [&](cuda::Launch&) {
    if (++launches == 9) throw cuda::CaptureInterrupted("the capture was invalidated");
  });
  EXPECT_EQ(in_chunks(*cuda::compile_on(interrupted, fixture.plan(), options), options, tokens, 1),
            in_chunks(*compiled(fixture.plan()), options, tokens, 1));
  EXPECT_EQ(runtime->counts().graphs_launched, 2);
}

/// Products with their norms and residuals, RoPE with the cache's write, and attention.
TEST_F(CudaHost, LaunchesSixKernelsForALayerWhateverItsNorms) {
  for (const char* name : {"llama", "olmo-clamped", "starcoder2"}) {
    const Fixture fixture(name);
    const plan::Plan plan = fixture.plan();
    const auto layers = std::ranges::count_if(
        plan.nodes, [](const plan::Node& node) { return std::holds_alternative<plan::Attention>(node.op); });
    const int before = runtime->counts().kernels;
    in_chunks(*cuda::compile_on(runtime, plan, options), options, std::span(fixture.tokens).first(1), 1);
    // One makes the rotations, one is the head, and four set the last layer's wanted rows apart.
    EXPECT_EQ(runtime->counts().kernels - before, 6 * layers + 6) << name;
  }
}

TEST_F(CudaHost, KnowsItsFootprintAndGivesItBack) {
  for (const char* name : {"deepseek32", "deepseek41"}) {
    const plan::Plan plan = Fixture(name).plan();
    const plan::Footprint bytes = cuda::footprint(plan, options);
    auto backend = cuda::compile_on(runtime, plan, options);
    EXPECT_EQ(runtime->used(), bytes.with_pages(options.pages, options)) << name;
    backend.reset();
    EXPECT_EQ(runtime->used(), 0);
  }
}

/// Three sequences take turns in room for one's window, and nobody says which pages are dead.
TEST_F(CudaHost, KeepsOnlyWindowsOnTheDeviceAndTheRestOnTheHost) {
  constexpr int tokens = 320;
  const auto x = random_rows(tokens, 8);
  const auto attend = [&](plan::Mask mask) {
    return maker.add(plan::Attention{1, 0.3f, mask}, {x, maker.add(plan::StoreKv{1, 8, 8}, {x, x}, 0)}, 8);
  };
  maker.add(plan::Add{}, {attend(plan::Window{60}), attend(plan::Causal{})}, 8);
  const plan::Floats expected = in_steps(*compiled(maker.plan()), options, counting(tokens), {tokens / 2});

  options = {.batch_size = 40, .context = tokens, .sequences = 1, .pages = 16};
  const plan::Footprint bytes = cuda::footprint(maker.plan(), options);
  const auto backend = cuda::compile_on(runtime, maker.plan(), options);
  EXPECT_EQ(runtime->used(), bytes.weights + (16 + 4) * bytes.page / 2);
  std::vector<int> pages[] = {{0, 1, 2, 3, 4}, {5, 6, 7, 8, 9}, {10, 11, 12, 13, 14}};
  const std::vector<Token> all = counting(tokens);
  for (int at = 0; at < tokens; at += 40) {
    if (at == 160) backend->copy_page(std::exchange(pages[0][2], 15), 15);
    for (const std::vector<int>& own : pages) {
      const plan::Span span{0, own, at, std::span(all).subspan(at, 40), 1};
      ASSERT_EQ(
          largest_difference(backend->run({&span, 1}).front(), std::span(expected).subspan((at + 39) * 8, 8)),
          0)
          << at;
    }
  }
}

TEST_F(CudaHost, CountsWhatTheDeviceRoundsAllocationsUpBy) {
  cuda::Arena arena(nullptr);
  for (const size_t kibibytes : {4, 1024, 1025, 4097}) arena.allocate<std::byte>(kibibytes << 10, "weights");
  EXPECT_EQ(arena.bytes_on(2 << 20), (4 + 1024 + 2048 + 6144) << 10);
}

TEST_F(CudaHost, SaysWhenMemoryRunsOutAndLeaksNone) {
  const plan::Plan plan = Fixture("llama-experts").plan();
  const auto compile = [&] { cuda::compile_on(runtime, plan, options); };
  const plan::Footprint bytes = cuda::footprint(plan, options);
  const uint64_t needed = bytes.weights + options.pages * bytes.page;
  for (const uint64_t left : {uint64_t{0}, needed / 3, needed - 1}) {
    runtime = std::make_shared<EmulatedRuntime>();
    const uint64_t taken = runtime->device().free_memory - left;
    runtime->take_memory(taken);
    EXPECT_THAT(compile, FailsWith("the GPU is out of memory"));
    EXPECT_EQ(runtime->used(), taken);
  }
  options.pages = 1 << 20;
  EXPECT_THAT(compile, FailsWith("the emulator has 1024 MiB free; lower -ngl or -c"));
}

}  // namespace
}  // namespace norma::testing
