#include "support/allocations.h"

#include <algorithm>
#include <cstdlib>
#include <new>

// The forms for arrays call these, or under AddressSanitizer are both its own.
void* operator new(size_t size, std::align_val_t alignment) {
  if (const auto watcher = norma::testing::allocation_watcher.load()) watcher();
  void* memory = nullptr;
  if (::posix_memalign(&memory, std::max(static_cast<size_t>(alignment), sizeof memory), size) != 0)
    throw std::bad_alloc();
  return memory;
}
void* operator new(size_t size) {
  return operator new(size, std::align_val_t{__STDCPP_DEFAULT_NEW_ALIGNMENT__});
}
void* operator new(size_t size, const std::nothrow_t&) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
