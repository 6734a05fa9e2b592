// Windows lets no mapped file shrink, but its disk may fail or its network go. That raises an exception.

#include "base/os/bus_errors.h"

#include <mutex>

#include "base/os/guard_list.h"
#include "base/os/windows/win32.h"

namespace norma::os {
namespace {

LONG CALLBACK handle_fault(EXCEPTION_POINTERS* fault) {
  const EXCEPTION_RECORD& record = *fault->ExceptionRecord;
  // While one thread replaces the mapping, the others find nothing there.
  const bool is_reading = (record.ExceptionCode == EXCEPTION_IN_PAGE_ERROR ||
                           record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION) &&
                          record.ExceptionInformation[0] == EXCEPTION_READ_FAULT;
  GuardedMapping::Entry* entry =
      is_reading ? guard_of(reinterpret_cast<const void*>(record.ExceptionInformation[1])) : nullptr;
  if (entry == nullptr) return EXCEPTION_CONTINUE_SEARCH;

  static SRWLOCK lock = SRWLOCK_INIT;
  ::AcquireSRWLockExclusive(&lock);
  if (!entry->has_faulted.exchange(true) && ::UnmapViewOfFile(entry->start))
    ::VirtualAlloc(entry->start, entry->size, MEM_RESERVE | MEM_COMMIT, PAGE_READONLY);
  MEMORY_BASIC_INFORMATION now{};
  ::VirtualQuery(entry->start, &now, sizeof now);
  ::ReleaseSRWLockExclusive(&lock);
  const bool is_zeros = now.State == MEM_COMMIT && now.Type == MEM_PRIVATE && now.RegionSize >= entry->size;
  return is_zeros ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

void handle_bus_errors_first() {
  static std::once_flag once;
  std::call_once(once, [] {
    HMODULE own = nullptr;  // The handler must outlive a FreeLibrary().
    ::GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                         reinterpret_cast<const wchar_t*>(&once), &own);
    ::AddVectoredExceptionHandler(1, handle_fault);
  });
}

// Nothing can block that handler or take its place.
BusErrorScope::BusErrorScope() : was_blocked_(false) {}
BusErrorScope::~BusErrorScope() = default;

}  // namespace norma::os
