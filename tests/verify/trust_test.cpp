// What the engine makes of the self-check's verdict. A shell script stands in for the check's program.

#include "backends/cuda/trust/trust.h"
#include "backends/cuda/device.h"

#include <fstream>

#include "backends/cuda/backend.h"
#include "backends/gpu/check/record.h"
#include "base/environment.h"
#include "engine/loading/fit.h"
#include "engine/loading/model_runner.h"
#include "engine/loading/placement.h"
#include "support/errors.h"
#include "support/fixtures.h"
#include "support/scratch.h"
#include "verify/emulated_gpu.h"

namespace norma::testing {
namespace {

using ::testing::HasSubstr;

class CudaTrust : public ::testing::Test {
 protected:
  CudaTrust() {
    emulated_gpu.check_program =
        fmt::format("#!/bin/sh\necho >>'{}'; cat '{}'", scratch.write("runs", "").string(),
                    (scratch / "verdict").string());
    scratch.write("verdict", "failed: attention: wrong\n");
    use_cache("cache");
  }

  ~CudaTrust() override {
    emulated_gpu = {};
    ::setenv("NORMA_CACHE", usual_cache_.c_str(), 1);
  }

  void use_cache(std::string_view name) const { ::setenv("NORMA_CACHE", (scratch / name).c_str(), 1); }

  static cuda::Record record() { return {cuda::identity_of(0), emulated_gpu.check_program}; }

  /// A process knows nothing of a cache that it has not used.
  void as_in_a_new_process() {
    const std::filesystem::path earlier = cache_folder();
    use_cache(std::to_string(++processes_));
    if (exists(earlier)) copy(earlier, cache_folder(), std::filesystem::copy_options::recursive);
  }

  size_t checks() const { return scratch.read("runs").size(); }

  std::string notices_on_the_cpu(int layers = -1) const {
    std::string notices;
    const engine::LoadOptions options =
        ModelOptions{.sequences = 1,
                     .backend = BackendKind::Auto,
                     .gpu_layers = layers,
                     .on_notice = [&](std::string_view line) { notices += line; }};
    EXPECT_FALSE(engine::ModelRunner(plan, options).is_on_gpu());
    return notices;
  }

  Scratch scratch;
  plan::Plan plan = Fixture("llama").plan();

 private:
  std::string usual_cache_ = environment_value("NORMA_CACHE");
  int processes_ = 0;
};

TEST_F(CudaTrust, AGpuThatFailsIsNeverUsedAndEachWayOfAskingSaysWhy) {
  const std::string why = "the emulator failed its self-check (attention: wrong";
  EXPECT_THAT(notices_on_the_cpu(), AllOf(HasSubstr(why), HasSubstr("so the CPU runs the model")));
  EXPECT_THAT(notices_on_the_cpu(99), HasSubstr(why));
  for (const int layers : {-1, 1}) {
    const engine::LoadOptions options =
        ModelOptions{.sequences = 1, .backend = BackendKind::Cuda, .gpu_layers = layers};
    EXPECT_THAT([&] { engine::ModelRunner(plan, options); }, FailsWith(why));
  }
  EXPECT_EQ(checks(), 1);
}

TEST_F(CudaTrust, AVerdictIsRememberedForItsDriverAndBuildUntilAskedForAgain) {
  notices_on_the_cpu();
  scratch.write("verdict", "failed: experts: wrong\n");
  as_in_a_new_process();
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("attention"));
  EXPECT_EQ(checks(), 1);

  const std::string first_driver = std::exchange(emulated_gpu.driver, "590");
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("experts"));
  emulated_gpu.check_program += "\n";
  notices_on_the_cpu();
  EXPECT_EQ(checks(), 3);

  emulated_gpu.check_program.pop_back();
  emulated_gpu.driver = first_driver;
  as_in_a_new_process();
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("attention"));
  cuda::check_again();
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("experts"));
  as_in_a_new_process();
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("experts"));
  EXPECT_EQ(checks(), 4);
}

TEST_F(CudaTrust, ALackOfMemoryIsNotRememberedAndUndoesNoVerdict) {
  scratch.write("verdict", "undecided: too little memory is free\n");
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("could not take its self-check (too little memory is free)"));
  EXPECT_FALSE(exists(record().path()));
  scratch.write("verdict", "failed: norms: wrong\n");
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("norms"));
  scratch.write("verdict", "undecided: too little memory is free\n");
  EXPECT_THAT([] { cuda::check_again(); }, FailsWith("too little memory is free"));
  as_in_a_new_process();
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("norms"));
}

TEST_F(CudaTrust, ADamagedRecordOnlyMeansCheckingAgain) {
  notices_on_the_cpu();
  const std::string key = record().key();
  std::string newer = key;
  newer.insert(newer.find('\n'), "0");
  for (const std::string& text : {std::string(), key, key + "passed", key + "pas\n", key + "undecided: x\n",
                                  "passed\n" + key, newer + "passed\n", std::string(500, '\0')}) {
    as_in_a_new_process();
    std::ofstream(record().path()) << text;
    const size_t before = checks();
    EXPECT_THAT(notices_on_the_cpu(), HasSubstr("attention")) << text;
    EXPECT_EQ(checks(), before + 1);
    EXPECT_EQ(record().read(), (cuda::Verdict{cuda::Verdict::Outcome::Failed, "attention: wrong"}));
  }
}

TEST_F(CudaTrust, WithACacheThatCannotBeWrittenAProcessChecksOnce) {
  use_cache("runs/under a file");
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("attention"));
  EXPECT_THAT(notices_on_the_cpu(), HasSubstr("attention"));
  EXPECT_EQ(checks(), 1);
}

TEST_F(CudaTrust, FreeMemoryIsCountedAfterTheFirstLaunchesEvenIfThePassIsRemembered) {
  record().write({cuda::Verdict::Outcome::Passed});
  engine::LoadOptions options =
      ModelOptions{.context = 1 << 20, .sequences = 1, .backend = BackendKind::Auto};
  const plan::Plan long_plan = engine::checked_plan(plan.file, options);
  const plan::BackendOptions sizes = engine::fitted_options(long_plan, options, UINT64_MAX);
  const uint64_t room_for_all = cuda::Device().footprint(long_plan, sizes).with_pages(sizes.pages, sizes);
  options.placement.fit_target = {0};
  const auto place_of_first = [&] {
    return engine::choose_layout(long_plan, options, engine::Runtime()).layers[0].place;
  };
  emulated_gpu.device.free_memory = room_for_all + (1 << 20);
  emulated_gpu.reserved_at_first_product = 2 << 20;
  EXPECT_EQ(place_of_first(), engine::host_place);
  emulated_gpu.device.free_memory = room_for_all;
  EXPECT_EQ(place_of_first(), 1);
  EXPECT_EQ(checks(), 0);
}

}  // namespace
}  // namespace norma::testing
