#include "backends/cpu/memory.h"

#include <cstdint>

#include "base/error.h"

namespace norma::cpu {

Memory::Memory(size_t bytes, Use use) {
  constexpr size_t huge_page = 2 << 20;
  const size_t alignment = bytes >= huge_page ? huge_page : 1;
  if (use == Use::Filled && bytes >= huge_page) mapping_ = os::map_pinned_huge_pages(bytes);
  if (!mapping_) mapping_ = os::map_zeros(bytes + alignment);
  if (!mapping_) fail("cannot reserve {} MiB of memory", bytes >> 20);
  data_ = mapping_.get() + -reinterpret_cast<uintptr_t>(mapping_.get()) % alignment;
  if (bytes >= huge_page) os::allow_huge_pages({data_, bytes}, use != Use::WithHoles);
}

void Memory::release(size_t offset, size_t bytes) const { os::release_pages({data_ + offset, bytes}); }

std::byte* Buffers::take(size_t bytes) {
  auto& [all, taken] = by_size_[bytes];
  if (taken == all.size()) all.emplace_back(bytes);
  return all[taken++].data();
}

void Buffers::start_again() {
  for (auto& [bytes, buffers] : by_size_) buffers.taken = 0;
}

}  // namespace norma::cpu
