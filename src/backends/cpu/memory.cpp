#include "backends/cpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/error.h"

namespace norma::cpu {

Memory::Memory(size_t bytes, Use use) {
  constexpr size_t huge_page = 2 << 20;
  const size_t alignment = bytes >= huge_page ? huge_page : 1;
  const size_t mapped = bytes + alignment;
  void* start =
      mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) fail("cannot reserve {} MiB of memory", bytes >> 20);
  mapping_ = {start, Unmap{mapped}};
  data_ = static_cast<std::byte*>(start) + -reinterpret_cast<uintptr_t>(start) % alignment;
  if (bytes >= huge_page) madvise(data_, bytes, use == Use::Dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void Memory::release(size_t offset, size_t bytes) const {
  const auto unit = static_cast<size_t>(getpagesize());
  const size_t first = round_up(offset, unit);
  const size_t end = (offset + bytes) / unit * unit;
  if (first < end) madvise(data_ + first, end - first, MADV_DONTNEED);
}

void Memory::Unmap::operator()(void* mapping) const { munmap(mapping, bytes); }

}  // namespace norma::cpu
