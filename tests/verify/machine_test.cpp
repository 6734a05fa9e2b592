#include "base/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "engine/model.h"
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
  const int allowed = usable_cores(root);
  if (allowed < 2) GTEST_SKIP() << "needs two processors";
  write("proc/self/cgroup", "0::/outer/inner");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000");
  EXPECT_EQ(usable_cores(root), allowed);
  write("sys/fs/cgroup/outer/cpu.max", "150000 100000");
  EXPECT_EQ(usable_cores(root), 1);
  EXPECT_EQ(usable_processors(root), 2);

  write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/job");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(usable_cores(root), allowed);
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(usable_cores(root), 1);
  EXPECT_EQ(usable_processors(root), 1);
}

TEST_F(Machine, ThreadsOfOneCoreCountOnce) {
  for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list", "0-1023");
  }
  EXPECT_EQ(usable_cores(root), 1);
  EXPECT_EQ(usable_processors(root), usable_cores(root / "nowhere"));
}

TEST_F(Machine, MemoryIsTheLeastOfWhatIsAvailableAndAllowed) {
  write("proc/meminfo", "MemTotal: 900 kB\nMemFree: 100 kB\nMemAvailable: 500 kB");
  write("proc/self/cgroup", "0::/job");
  write("sys/fs/cgroup/job/memory.max", "max");
  EXPECT_EQ(usable_memory(root), 512000);
  write("proc/self/limits", "Max locked memory 64 64 bytes\nMax address space 409600 unlimited bytes");
  write("proc/self/status", "VmPeak: 300 kB\nVmSize: 200 kB");
  EXPECT_EQ(usable_memory(root), 153600);
  write("sys/fs/cgroup/job/memory.max", "4096");
  EXPECT_EQ(usable_memory(root), 4096);
}

TEST(FittedOptions, GiveUpContextAndThenResidentWeights) {
  const plan::Plan plan = testing::Fixture("llama").plan();
  const plan::Footprint bytes = plan::footprint(plan, {});
  EXPECT_EQ(fitted_options(plan, {}, 1 << 30).context, testing::Fixture::context);
  const plan::BackendOptions tight = fitted_options(plan, {}, (bytes.weights + 5 * bytes.page / 2) / 9 * 10);
  EXPECT_TRUE(tight.resident_weights);
  EXPECT_EQ(tight.context, 2 * plan::page_size);
  EXPECT_FALSE(fitted_options(plan, {}, bytes.weights).resident_weights);
}

}  // namespace
}  // namespace norma::engine
