#include "base/os/machine.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"

namespace norma::os {
namespace {

using Path = std::filesystem::path;

/// This process's cgroup and those above it, in version 2's tree and in version 1's tree for a controller.
std::vector<Path> cgroups_of(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const Path& part : Path(path).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

/// Infinite for a file that is missing, or that says "max" or -1.
double limit_in(std::istream&& file) {
  double limit = 0;
  return file >> limit && limit > 0 ? limit : std::numeric_limits<double>::infinity();
}

/// The same for the number that follows `label` in a file.
double limit_after(std::string_view label, const Path& path) {
  std::ifstream file(path);
  for (std::string word; file >> word && word != label;) {
  }
  return limit_in(std::move(file));
}

/// What a cgroup has in use, less the pages of files, which the system takes back when it must.
double memory_in_use(const Path& cgroup) {
  double bytes = 0;
  if (!(std::ifstream(cgroup / "memory.current") >> bytes))
    std::ifstream(cgroup / "memory.usage_in_bytes") >> bytes;
  std::map<std::string, double> counts;
  std::ifstream lines(cgroup / "memory.stat");
  for (std::string name; lines >> name;) lines >> counts[name];
  // In version 1, only the totals count the groups below.
  const std::string prefix = counts.contains("total_active_file") ? "total_" : "";
  return std::max(0.0, bytes - counts[prefix + "active_file"] - counts[prefix + "inactive_file"] -
                           counts["slab_reclaimable"]);
}

double core_quota(const Path& root) {
  double cores = std::numeric_limits<double>::infinity();
  for (const Path& folder : cgroups_of(root, "cpu")) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
  }
  return cores;
}

std::vector<size_t> allowed_processors() {
  std::vector<cpu_set_t> mask(8);
  const size_t mask_bytes = mask.size() * sizeof(cpu_set_t);
  sched_getaffinity(0, mask_bytes, mask.data());
  std::vector<size_t> allowed;
  for (size_t cpu = 0; cpu < 8 * mask_bytes; ++cpu) {
    if (CPU_ISSET_S(cpu, mask_bytes, mask.data())) allowed.push_back(cpu);
  }
  return allowed;
}

int at_most(size_t count, double quota) {
  return std::max(1, static_cast<int>(std::min(static_cast<double>(count), quota)));
}

}  // namespace

int usable_cores(const Path& root) {
  std::set<std::string> cores;
  for (const size_t cpu : allowed_processors()) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        siblings;
    cores.insert(siblings);
  }
  return at_most(cores.size(), core_quota(root));
}

int usable_processors(const Path& root) {
  return at_most(allowed_processors().size(), std::ceil(core_quota(root)));
}

std::set<int> usable_nodes(const Path& root) {
  constexpr std::string_view prefix = "node";
  std::set<int> nodes;
  for (const size_t cpu : allowed_processors()) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(
             root / fmt::format("sys/devices/system/cpu/cpu{}", cpu), absent)) {
      const std::string name = entry.path().filename();
      int node = 0;
      if (name.starts_with(prefix) &&
          std::from_chars(&name[prefix.size()], &name[name.size()], node).ec == std::errc())
        nodes.insert(node);
    }
  }
  return nodes;
}

uint64_t usable_address_space(const Path& root) {
  const double space = limit_after("space", root / "proc/self/limits");
  if (!std::isfinite(space)) return UINT64_MAX;
  const double taken = 1024 * limit_after("VmSize:", root / "proc/self/status");
  // A quarter is left for stacks and malloc's arenas.
  return static_cast<uint64_t>(std::max((space - taken) * 0.75, 0.0));
}

uint64_t usable_memory(const Path& root) {
  double bytes = std::min(1024 * limit_after("MemAvailable:", root / "proc/meminfo"),
                          static_cast<double>(usable_address_space(root)));
  for (const Path& folder : cgroups_of(root, "memory")) {
    const double in_use = memory_in_use(folder);
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"})
      bytes = std::min(bytes, limit_in(std::ifstream(folder / name)) - in_use);
  }
  return static_cast<uint64_t>(std::clamp(bytes, 0.0, 0x1p62));
}

size_t make_room_for_threads() {
  const uint64_t space = usable_address_space();
  if (space == UINT64_MAX) return SIZE_MAX;
  mallopt(M_ARENA_MAX, 1);  // Each further arena reserves 64 MiB.
  pthread_attr_t attributes;
  size_t stack_bytes = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &stack_bytes);
  pthread_attr_destroy(&attributes);
  // A third of the quarter that usable_address_space() leaves.
  return std::max<size_t>(space / 9 / stack_bytes, 1);
}

bool has_arm_dot_product() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool has_arm_matrix_product() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#else
  return false;
#endif
}

bool enable_amx() {
#if defined(__x86_64__)
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack.
  constexpr int tile_data = 18;
  return __builtin_cpu_supports("amx-int8") && syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace norma::os
