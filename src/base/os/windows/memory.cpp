#include "base/os/memory.h"

#include <malloc.h>

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/os/windows/win32.h"

// It needs windows.h.
#include <psapi.h>

namespace norma::os {
namespace {

constexpr size_t page_bytes = 4096;

/// One that replace_with_zeros() could not get back. Its addresses may now be another's, so it must not be
/// freed.
std::atomic<std::byte*> lost_mapping = nullptr;

void* zeros_at(void* start, size_t bytes) {
  return ::VirtualAlloc(start, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

/// While it lives, the process uses its account's right to "Lock pages in memory", if that has it.
class RightToLockPages {
 public:
  RightToLockPages() {
    TOKEN_PRIVILEGES wanted{1, {{{}, SE_PRIVILEGE_ENABLED}}};
    is_held_ = ::OpenProcessToken(::GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES | TOKEN_QUERY, &token_) &&
               ::LookupPrivilegeValueW(nullptr, L"SeLockMemoryPrivilege", &wanted.Privileges[0].Luid) &&
               ::AdjustTokenPrivileges(token_, FALSE, &wanted, sizeof before_, &before_, &before_bytes_) &&
               ::GetLastError() == ERROR_SUCCESS;  // It also succeeds when it has granted nothing.
  }
  RightToLockPages(const RightToLockPages&) = delete;
  RightToLockPages& operator=(const RightToLockPages&) = delete;
  ~RightToLockPages() {
    if (is_held_) ::AdjustTokenPrivileges(token_, FALSE, &before_, 0, nullptr, nullptr);
    if (token_ != nullptr) ::CloseHandle(token_);
  }

  bool is_held() const { return is_held_; }

 private:
  HANDLE token_ = nullptr;
  TOKEN_PRIVILEGES before_{};
  DWORD before_bytes_ = 0;
  bool is_held_ = false;
};

bool is_in_large_page(const std::byte* address) {
  PSAPI_WORKING_SET_EX_INFORMATION page{.VirtualAddress = const_cast<std::byte*>(address)};
  return ::QueryWorkingSetEx(::GetCurrentProcess(), &page, sizeof page) && page.VirtualAttributes.Valid &&
         page.VirtualAttributes.LargePage;
}

}  // namespace

void Unmap::operator()(std::byte* start) const {
  if (std::byte* expected = start; lost_mapping.compare_exchange_strong(expected, nullptr)) return;
  if (!::UnmapViewOfFile(start)) ::VirtualFree(start, 0, MEM_RELEASE);
}

Mapping map_file(const File& file, size_t bytes) {
  const HANDLE section =
      ::CreateFileMappingW(handle_of(file.descriptor()), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (section == nullptr) return nullptr;
  void* start = ::MapViewOfFile(section, FILE_MAP_READ, 0, 0, bytes);
  const DWORD error = ::GetLastError();
  ::CloseHandle(section);  // The view keeps it.
  ::SetLastError(error);
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

Mapping map_zeros(size_t bytes) { return {static_cast<std::byte*>(zeros_at(nullptr, bytes)), Unmap{bytes}}; }

Mapping map_pinned_huge_pages(size_t bytes) {
  static std::mutex mutex;  // All threads share the right.
  const std::scoped_lock lock(mutex);
  const size_t page = ::GetLargePageMinimum();
  const RightToLockPages right;
  if (page == 0 || !right.is_held()) return nullptr;
  const size_t whole = (bytes + page - 1) / page * page;
  void* start = ::VirtualAlloc(nullptr, whole, MEM_RESERVE | MEM_COMMIT | MEM_LARGE_PAGES, PAGE_READWRITE);
  return {static_cast<std::byte*>(start), Unmap{whole}};
}

bool replace_with_zeros(const Mapping& mapping) {
  if (!::UnmapViewOfFile(mapping.get())) return false;
  if (zeros_at(mapping.get(), mapping.get_deleter().bytes) != nullptr) return true;
  lost_mapping = mapping.get();
  return false;
}

void release_pages(std::span<const std::byte> part) {
  const size_t skipped = -reinterpret_cast<uintptr_t>(part.data()) % page_bytes;
  if (part.size() < skipped + page_bytes) return;
  std::byte* start = const_cast<std::byte*>(part.data()) + skipped;
  const size_t bytes = (part.size() - skipped) / page_bytes * page_bytes;
  ::VirtualAlloc(start, bytes, MEM_RESET,
                 PAGE_READWRITE);  // It fails on a file's pages, which need no saving.
  ::VirtualUnlock(start, bytes);   // Pages that are not locked leave the working set.
}

std::error_code lock_pages(std::span<const std::byte> part) {
  if (is_in_large_page(part.data())) return {};  // Those are never paged out.
  // A process can lock no more than the least size of its working set.
  SIZE_T least = 0;
  SIZE_T most = 0;
  const size_t more = part.size() + 2 * page_bytes;
  if (::GetProcessWorkingSetSize(::GetCurrentProcess(), &least, &most) &&
      ::SetProcessWorkingSetSize(::GetCurrentProcess(), least + more, most + more) &&
      ::VirtualLock(const_cast<std::byte*>(part.data()), part.size()))
    return {};
  return {static_cast<int>(::GetLastError()), std::system_category()};
}

void give_back_freed_memory() { ::_heapmin(); }

}  // namespace norma::os
