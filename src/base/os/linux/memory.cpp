#include "base/os/memory.h"

#include <linux/mempolicy.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <vector>

namespace norma::os {
namespace {

constexpr int zero_pages = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

Mapping owning(void* start, size_t bytes) {
  return {start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start), Unmap{bytes}};
}

}  // namespace

void Unmap::operator()(std::byte* start) const { ::munmap(start, bytes); }

Mapping map_file(const File& file, size_t bytes) {
  return owning(::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.descriptor(), 0), bytes);
}

Mapping map_zeros(size_t bytes) {
  return owning(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, zero_pages, -1, 0), bytes);
}

bool replace_with_zeros(const Mapping& mapping) {
  const size_t bytes = mapping.get_deleter().bytes;
  return ::mmap(mapping.get(), bytes, PROT_READ | PROT_WRITE, zero_pages | MAP_FIXED, -1, 0) != MAP_FAILED;
}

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

void release_pages(std::span<const std::byte> part) {
  const auto page = static_cast<size_t>(::getpagesize());
  const size_t skipped = -reinterpret_cast<uintptr_t>(part.data()) % page;
  if (part.size() < skipped + page) return;
  ::madvise(const_cast<std::byte*>(part.data()) + skipped, (part.size() - skipped) / page * page,
            MADV_DONTNEED);
}

std::error_code lock_pages(std::span<const std::byte> part) {
  if (::mlock(part.data(), part.size()) == 0) return {};
  return {errno, std::generic_category()};
}

void give_back_freed_memory() { ::malloc_trim(0); }

}  // namespace norma::os
