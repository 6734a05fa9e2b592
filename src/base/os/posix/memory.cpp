#include "base/os/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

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

Mapping map_pinned_huge_pages(size_t /*bytes*/) { return nullptr; }

bool replace_with_zeros(const Mapping& mapping) {
  const size_t bytes = mapping.get_deleter().bytes;
  return ::mmap(mapping.get(), bytes, PROT_READ | PROT_WRITE, zero_pages | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void release_pages(std::span<const std::byte> part) {
  const auto page = static_cast<size_t>(::getpagesize());
  const size_t skipped = -reinterpret_cast<uintptr_t>(part.data()) % page;
  if (part.size() < skipped + page) return;
  std::byte* start = const_cast<std::byte*>(part.data()) + skipped;
  const size_t bytes = (part.size() - skipped) / page * page;
#if defined(__APPLE__)  // Its MADV_DONTNEED would compress the pages, and keep them.
  if (::madvise(start, bytes, MADV_FREE) == 0) return;
#endif
  ::madvise(start, bytes, MADV_DONTNEED);
}

std::error_code lock_pages(std::span<const std::byte> part) {
  if (::mlock(part.data(), part.size()) == 0) return {};
  return {errno, std::generic_category()};
}

}  // namespace norma::os
