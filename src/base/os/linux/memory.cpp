#include "base/os/memory.h"

#include <linux/mempolicy.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <vector>

namespace norma::os {

void allow_huge_pages(std::span<std::byte> part, bool is_allowed) {
  ::madvise(part.data(), part.size(), is_allowed ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void interleave_pages(std::span<std::byte> part, const std::set<int>& nodes) {
  int policy = MPOL_DEFAULT;
  if (nodes.size() < 2 || ::syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) != 0 ||
      policy != MPOL_DEFAULT)
    return;
  std::vector<uint64_t> mask(*nodes.rbegin() / 64 + 2);  // The system ignores the last bit.
  for (const int node : nodes) mask[node / 64] |= uint64_t{1} << node % 64;
  ::syscall(SYS_mbind, part.data(), part.size(), MPOL_INTERLEAVE, mask.data(), 64 * mask.size(), 0);
}

void give_back_freed_memory() { ::malloc_trim(0); }

}  // namespace norma::os
