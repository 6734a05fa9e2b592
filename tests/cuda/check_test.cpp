// The self-check's trials, on a sound GPU and on faulty ones.

#include "backends/cuda/check/check.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "cuda/emulator/faults.h"

namespace norma::cuda {
namespace {

using emulator::EmulatedRuntime;
using emulator::Fault;
using emulator::FaultyRuntime;
using ::testing::HasSubstr;
using Outcome = Verdict::Outcome;

std::shared_ptr<Runtime> h100(uint64_t free_memory = 1 << 30) {
  return std::make_shared<EmulatedRuntime>(emulator::Order::Forward,
                                           DeviceInfo{"an H100", 132, 227 << 10, 1 << 30, free_memory});
}

Verdict verdict_on(std::string_view name, const std::shared_ptr<Runtime>& runtime) {
  std::vector<Trial> chosen = trials();
  std::erase_if(chosen, [&](const Trial& trial) { return trial.name != name; });
  EXPECT_EQ(chosen.size(), 1) << name;
  return check(runtime, chosen);
}

/// Changes the arguments of every kernel that is, or is derived from, `Arguments`.
template <class Arguments>
Fault in_each(std::function<void(Arguments&)> change) {
  return [change](Launch& launch) {
    std::visit(
        [&]<class Kernel>(Kernel& kernel) {
          if constexpr (std::is_base_of_v<Arguments, Kernel>) change(kernel);
        },
        launch.kernel);
  };
}

std::string failure_of(std::string_view trial, Fault fault) {
  const Verdict verdict = verdict_on(trial, std::make_shared<FaultyRuntime>(h100(), std::move(fault)));
  EXPECT_EQ(verdict.outcome, Outcome::Failed) << trial;
  EXPECT_THAT(verdict.reason, ::testing::StartsWith(std::string(trial)));
  return verdict.reason;
}

TEST(CudaCheck, PassesASoundGpuHavingLaunchedEveryKernelWithEveryFormat) {
  bool warms_up = false;
  std::set<size_t> warmed;
  std::map<size_t, std::set<std::tuple<int, Scaling, int>>> formats;
  const auto watch = [&](Launch& launch) {
    if (warms_up) warmed.insert(launch.kernel.index());
    in_each<Product>([&](Product& product) {
      const PackedMatrix& weights = product.outputs[0].linears[0].weights;
      formats[launch.kernel.index()].emplace(weights.format.bits, weights.format.scaling,
                                             weights.compact.format);
    })(launch);
  };
  const Verdict verdict = check(std::make_shared<FaultyRuntime>(h100(), watch), trials(),
                                [&](const Trial& trial) { warms_up = trial.warms_up; });
  ASSERT_EQ(verdict.to_line(), "passed\n");
  EXPECT_EQ(warmed.size(), std::variant_size_v<Kernel>);
  EXPECT_EQ(formats[Kernel(NarrowProduct{}).index()].size(), formats_beside_compact);
  EXPECT_EQ(formats[Kernel(WideProduct{}).index()].size(), formats_beside_compact);
  EXPECT_EQ(formats[Kernel(MediumProduct{}).index()].size(),
            formats_beside_compact - 1);  // F32 has two planes.
  EXPECT_EQ(formats[Kernel(CompactNarrowProduct{}).index()].size(), compact_format_count);
  EXPECT_EQ(formats[Kernel(CompactMediumProduct{}).index()].size(), compact_format_count);
}

/// It has less shared memory, and no group mmas.
TEST(CudaCheck, PassesASoundGeForce) {
  const DeviceInfo device{"a GeForce", 46, 99 << 10, 1 << 30, 1 << 30};
  EXPECT_EQ(check(std::make_shared<EmulatedRuntime>(emulator::Order::Backward, device), trials()).to_line(),
            "passed\n");
}

TEST(CudaCheck, SeesWrongNumbersThatAreTheSameInEveryBatch) {
  const auto larger = [](Product& product) { product.outputs[0].linears[0].scale *= 1.02f; };
  const auto sharper = [](AttentionArguments& attention) { attention.scale *= 1.05f; };
  const auto heads = [](HeadPaths& kernel) { kernel.paths[0].norm.epsilon = 0.01f; };
  const auto unrotated = [](HeadPaths& kernel) { kernel.paths[0].turns = {}; };
  const auto not_a_number = [](DeltaRule& kernel) { kernel.epsilon = std::nanf(""); };
  const std::vector<std::pair<std::string, Fault>> cases{
      {"Q6_K products", in_each<Product>(larger)},
      {"experts", in_each<Product>([](Product& product) { product.outputs[0].linears[0].bias = nullptr; })},
      {"norms", in_each<HeadPaths>(heads)},
      {"attention", in_each<HeadPaths>(unrotated)},
      {"attention in a window",
       in_each<AttentionArguments>([](auto& attention) { ++attention.window.size; })},
      {"attention with a q8_0 cache", in_each<AttentionArguments>(sharper)},
      {"attention with an f32 cache", in_each<AttentionArguments>(sharper)},
      {"an encoder's attention", in_each<AttentionArguments>(sharper)},
      {"sparse attention", in_each<AttentionArguments>(sharper)},
      {"sparse attention", in_each<ScoreKeys>([](auto& kernel) { --kernel.head_weights.width; })},
      {"compressed attention", in_each<AttentionArguments>(sharper)},
      {"compressed attention", in_each<PoolColumns>([](auto& kernel) { kernel.gates = kernel.x; })},
      {"recurrences", in_each<DeltaRule>(not_a_number)}};
  for (const auto& [trial, fault] : cases)
    EXPECT_THAT(failure_of(trial, fault), HasSubstr("but the reference has"));
}

TEST(CudaCheck, SeesBitsThatChangeWithTheBatch) {
  const auto nudge = [](Product& product) { product.outputs[0].linears[0].scale *= 1 + 0x1p-23f; };
  const std::vector<std::pair<std::string, Fault>> cases{
      {"Q4_0 products", in_each<NarrowProduct>(nudge)},
      {"Q4_0 products", in_each<WideProduct>(nudge)},
      {"attention with a q8_0 cache", in_each<ShortAttention>([](auto& kernel) { kernel.scale *= 1.001f; })},
      {"top-k",
       in_each<KeepBest>([](KeepBest& kernel) { kernel.outputs.data += 4, kernel.outputs.width -= 4; })}};
  for (const auto& [trial, fault] : cases)
    EXPECT_THAT(failure_of(trial, fault), HasSubstr("the bits change with the batch"));
}

TEST(CudaCheck, FailsOnALaunchThatIsRefusedAndOnAKernelThatFaults) {
  EXPECT_THAT(failure_of("routing", [](Launch& launch) { launch.shared_bytes = 1 << 20; }),
              HasSubstr("cannot be launched"));
  EXPECT_THAT(failure_of("recurrences", in_each<DeltaRule>([](DeltaRule& kernel) { kernel.decay += 1000; })),
              HasSubstr("out of the bounds"));
}

TEST(CudaCheck, IsUndecidedWhenMemoryIsShort) {
  EXPECT_EQ(verdict_on("norms", h100(1000)).outcome, Outcome::Undecided);
  const auto no_room = [](Launch&) { throw OutOfMemory("CUDA could not launch a kernel: out of memory"); };
  EXPECT_EQ(verdict_on("routing", std::make_shared<FaultyRuntime>(h100(), no_room)).outcome,
            Outcome::Undecided);
}

}  // namespace
}  // namespace norma::cuda
