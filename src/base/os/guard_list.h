#pragma once

// For the folders of base/os: the guarded mappings, as a handler of faults sees them.

#include <atomic>

#include "base/os/bus_errors.h"

namespace norma::os {

/// Entries are used again but never freed, as a handler may be reading any of them.
struct GuardedMapping::Entry {
  std::atomic<bool> is_taken = true;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> size = 0;  // Set last, and cleared first.
  std::atomic<bool> has_faulted = false;
  Entry* next = nullptr;
};

/// Null if no guarded mapping holds the address.
GuardedMapping::Entry* guard_of(const void* address);

/// Each system has its own.
void handle_bus_errors_first();

}  // namespace norma::os
