#include "base/os/machine.h"

#include <mach/mach.h>
#include <malloc/malloc.h>
#include <sys/sysctl.h>

#include <algorithm>

#include "base/os/memory.h"

namespace norma::os {
namespace {

/// 0 if the system has no such setting.
template <class Number = int>
Number setting(const char* name) {
  Number value = 0;
  size_t size = sizeof value;
  return ::sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

/// Only the performance cores, as each step would wait for the last task of a slower one.
int usable_cores(const std::filesystem::path& /*root*/) {
  const int fastest = setting("hw.perflevel0.physicalcpu");
  return fastest > 0 ? fastest : std::max(1, setting("hw.physicalcpu"));
}

int usable_processors(const std::filesystem::path& /*root*/) { return std::max(1, setting("hw.logicalcpu")); }

uint64_t usable_address_space(const std::filesystem::path& /*root*/) { return UINT64_MAX; }

/// All but the pages that no file backs. The GPU has no memory of its own, and what it holds is among the
/// wired ones.
uint64_t usable_memory(const std::filesystem::path& /*root*/) {
  static const mach_port_t host = ::mach_host_self();
  const auto total = setting<uint64_t>("hw.memsize");
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS)
    return total / 2;
  const uint64_t taken = uint64_t{pages.internal_page_count} + pages.wire_count +
                         pages.compressor_page_count - pages.purgeable_count;
  return total - std::min<uint64_t>(total, taken * vm_kernel_page_size);
}

void give_back_freed_memory() { ::malloc_zone_pressure_relief(nullptr, 0); }

bool has_arm_dot_product() { return setting("hw.optional.arm.FEAT_DotProd") != 0; }
bool has_arm_matrix_product() { return setting("hw.optional.arm.FEAT_I8MM") != 0; }
bool enable_amx() { return false; }

}  // namespace norma::os
