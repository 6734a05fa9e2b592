#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "backends/cpu/isa.h"
#include "backends/cpu/residency.h"
#include "base/os/machine.h"
#include "engine/loading/fit.h"
#include "engine/loading/model_runner.h"
#include "engine/loading/placement.h"
#include "plan/footprint.h"
#include "support/fixtures.h"

namespace norma::engine {
namespace {

/// A stand-in for /proc and /sys.
class Machine : public ::testing::Test {
 protected:
  void write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }

  void TearDown() override { std::filesystem::remove_all(root); }

  std::filesystem::path root = ::testing::TempDir() + "norma-machine-" + std::to_string(getpid());
};

TEST_F(Machine, CoresFollowAQuotaAnywhereAboveTheProcess) {
  const int allowed = os::usable_cores(root);
  if (allowed < 2) GTEST_SKIP() << "needs two processors";
  write("proc/self/cgroup", "0::/outer/inner");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000");
  EXPECT_EQ(os::usable_cores(root), allowed);
  write("sys/fs/cgroup/outer/cpu.max", "150000 100000");
  EXPECT_EQ(os::usable_cores(root), 1);
  EXPECT_EQ(os::usable_processors(root), 2);

  write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/job");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(os::usable_cores(root), allowed);
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(os::usable_cores(root), 1);
  EXPECT_EQ(os::usable_processors(root), 1);
}

TEST_F(Machine, ThreadsOfOneCoreCountOnce) {
  for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list", "0-1023");
  }
  EXPECT_EQ(os::usable_cores(root), 1);
  EXPECT_EQ(os::usable_processors(root), os::usable_cores(root / "nowhere"));
}

TEST_F(Machine, NodesAreThoseOfTheProcessors) {
  EXPECT_TRUE(os::usable_nodes(root).empty());
  for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/node12/cpulist", "");
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/nodes", "");
  }
  write("sys/devices/system/cpu/cpu99999/node3/cpulist", "");
  EXPECT_EQ(os::usable_nodes(root), std::set{12});
}

TEST_F(Machine, MemoryIsTheLeastOfWhatIsAvailableAndAllowed) {
  write("proc/meminfo", "MemTotal: 900 b\nMemFree: 100 b\nMemAvailable: 500 b");
  write("proc/self/cgroup", "0::/job");
  write("sys/fs/cgroup/job/memory.max", "max");
  EXPECT_EQ(os::usable_memory(root), 512000);
  EXPECT_EQ(os::usable_address_space(root), UINT64_MAX);
  write("proc/self/limits", "Max locked memory 64 64 bytes\nMax address space 409600 unlimited bytes");
  write("proc/self/status", "VmPeak: 300 b\nVmSize: 200 b");
  EXPECT_EQ(os::usable_memory(root), 153600);
  write("sys/fs/cgroup/job/memory.max", "4096");
  EXPECT_EQ(os::usable_memory(root), 4096);
  EXPECT_EQ(os::usable_address_space(root), 153600);
}

TEST_F(Machine, ACgroupThatIsPartlyUsedHasWhatIsLeftAndItsFilePages) {
  write("proc/meminfo", "MemAvailable: 500 b");
  write("proc/self/cgroup", "0::/outer/inner");
  write("sys/fs/cgroup/outer/inner/memory.max", "10000");
  write("sys/fs/cgroup/outer/inner/memory.current", "7000");
  // `file` has the pages of tmpfs too, which cannot be dropped.
  write("sys/fs/cgroup/outer/inner/memory.stat",
        "anon 2000\nfile 4500\nshmem 1500\ninactive_file 1000\nactive_file 2000\nslab_reclaimable 100");
  EXPECT_EQ(os::usable_memory(root), 6100);
  write("sys/fs/cgroup/outer/memory.max", "50000");
  write("sys/fs/cgroup/outer/memory.current", "45000");  // A neighbour has most of it.
  EXPECT_EQ(os::usable_memory(root), 5000);
  write("sys/fs/cgroup/outer/memory.high", "40000");
  EXPECT_EQ(os::usable_memory(root), 0);

  write("proc/self/cgroup", "3:memory:/job");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "10000");
  write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "7000");
  write("sys/fs/cgroup/memory/job/memory.stat",
        "inactive_file 10\nactive_file 20\ntotal_inactive_file 1000\ntotal_active_file 0");
  EXPECT_EQ(os::usable_memory(root), 4000);
}

class FittedOptions : public ::testing::Test {
 protected:
  cpu::Residency weights(plan::WeightMemory memory = {}) const {
    return cpu::choose_residency(plan, cpu::default_kernels(), memory);
  }

  /// Of a machine of which nine tenths hold the weights and so many pages.
  uint64_t memory_for(double pages) const {
    const auto page = static_cast<double>(plan::footprint(plan, {}).page);
    return (weights().packed_bytes + static_cast<uint64_t>(pages * page)) / 9 * 10;
  }

  plan::Plan plan = testing::Fixture("llama").plan();
  std::string notices;
  LoadOptions options = ModelOptions{.sequences = 1,
                                     .backend = BackendKind::Cpu,
                                     .on_notice = [this](std::string_view notice) { notices += notice; }};
};

TEST_F(FittedOptions, GiveUpContextBeforeAnyWeights) {
  EXPECT_EQ(fitted_options(plan, options, 1 << 30).context, testing::Fixture::context);
  const plan::BackendOptions tight = fitted_options(plan, options, memory_for(2.5));
  EXPECT_EQ(weights(tight.weight_memory).file_bytes, 0);
  EXPECT_EQ(tight.context, 2 * plan::page_size);
  EXPECT_EQ(notices, "");
}

TEST_F(FittedOptions, PackMostOfAModelThatBarelyFitsAndSaySo) {
  const uint64_t all = weights().packed_bytes;
  const cpu::Residency found = weights(fitted_options(plan, options, all * 11 / 10).weight_memory);
  EXPECT_GT(found.packed_bytes, all * 3 / 4);
  EXPECT_GT(found.file_bytes, 0);
  EXPECT_NE(notices.find("read from the file"), std::string::npos);
}

TEST_F(FittedOptions, LeaveWeightsInTheFileIfAskedAndKeepTheContext) {
  options.repack = false;
  const plan::BackendOptions fitted = fitted_options(plan, options, memory_for(4.5));
  EXPECT_EQ(weights(fitted.weight_memory).packed_bytes, 0);
  EXPECT_EQ(fitted.context, 4 * plan::page_size);
  EXPECT_EQ(notices, "");
}

TEST_F(FittedOptions, LeaveRoomForAContextThatWasAskedFor) {
  options.context = 3 * plan::page_size;
  const uint64_t memory = memory_for(2.5);
  const plan::BackendOptions fitted = fitted_options(plan, options, memory);
  EXPECT_EQ(fitted.context, options.context);
  EXPECT_LE(weights(fitted.weight_memory).packed_bytes + 3 * plan::footprint(plan, {}).page, memory / 10 * 9);
}

TEST_F(FittedOptions, CountOnlyTheWindowOfALayerThatHasOne) {
  plan = testing::Fixture("gemma3").plan();
  plan.context = options.context = 1 << 16;
  const uint64_t memory = memory_for(plan::pages_for(options.context) / 2.0);
  EXPECT_EQ(weights(fitted_options(plan, options, memory).weight_memory).file_bytes, 0);
  // Under `ulimit -v`, pages that will never be filled count too.
  EXPECT_EQ(fitted_options(plan, options, memory, memory).weight_memory.packed, 0);
  EXPECT_NE(notices.find("a smaller -c"), std::string::npos);
}

TEST_F(FittedOptions, DoNotCountWeightsThatAreOnTheGpu) {
  plan = testing::Fixture("gemma3-62-layers").plan();
  const uint64_t half = weights().packed_bytes / 2;
  const Runtime runtime;
  plan = split_by_layers(plan, 50, runtime.cpu(), runtime.reference()).share_of(runtime.cpu());
  EXPECT_EQ(weights(fitted_options(plan, options, half).weight_memory).file_bytes, 0);
}

}  // namespace
}  // namespace norma::engine
