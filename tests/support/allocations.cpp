#include "support/allocations.h"

#include <algorithm>
#include <cstdlib>
#include <new>

// The other forms of new and delete call these.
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
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
