#include "base/os/machine.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "base/os/windows/win32.h"

namespace norma::os {
namespace {

/// For each core that this process may use, how many of its hardware threads it may.
std::vector<int> threads_of_cores() {
  DWORD size = 0;
  ::GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<std::byte> records(size);
  const auto core_at = [&](size_t at) {
    return reinterpret_cast<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX*>(records.data() + at);
  };
  if (!::GetLogicalProcessorInformationEx(RelationProcessorCore, core_at(0), &size)) return {1};

  // The masks are of one group of up to 64 processors, and 0 if the process has threads in several.
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GROUP_AFFINITY own{};
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all);
  ::GetThreadGroupAffinity(::GetCurrentThread(), &own);
  std::vector<int> threads;
  for (size_t at = 0; at < size; at += core_at(at)->Size) {
    const GROUP_AFFINITY& core = core_at(at)->Processor.GroupMask[0];
    const KAFFINITY mask = allowed == all ? core.Mask : core.Group == own.Group ? core.Mask & allowed : 0;
    if (mask != 0) threads.push_back(std::popcount(mask));
  }
  return threads;
}

/// How many processors' time the process's job may have, as in a container.
double job_quota() {
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate{};
  const bool is_capped =
      ::QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof rate, nullptr) &&
      (rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) != 0;
  return ::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) * (is_capped ? rate.CpuRate / 10'000.0 : 1);
}

int within(double count, double quota) { return std::max(1, static_cast<int>(std::min(count, quota))); }

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  ::GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

int usable_cores(const std::filesystem::path& /*root*/) {
  return within(static_cast<double>(threads_of_cores().size()), job_quota());
}

int usable_processors(const std::filesystem::path& /*root*/) {
  int count = 0;
  for (const int threads : threads_of_cores()) count += threads;
  return within(count, std::ceil(job_quota()));
}

/// Windows promises no more than its memory and page file can hold. A tenth is left for stacks and the heap.
uint64_t usable_address_space(const std::filesystem::path& /*root*/) {
  return memory_status().ullAvailPageFile / 10 * 9;
}

uint64_t usable_memory(const std::filesystem::path& root) {
  return std::min<uint64_t>(memory_status().ullAvailPhys, usable_address_space(root));
}

/// Windows grants the tiles to a thread when it first uses them.
bool enable_amx() { return __builtin_cpu_supports("amx-int8"); }

}  // namespace norma::os
