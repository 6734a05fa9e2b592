// Nothing here takes a lock, which a signal or a fork could find held.

#include "base/os/guard_list.h"

#include <cstdint>

namespace norma::os {
namespace {

using Entry = GuardedMapping::Entry;

std::atomic<Entry*> first_entry = nullptr;

Entry& take_entry() {
  for (Entry* entry = first_entry; entry != nullptr; entry = entry->next) {
    if (!entry->is_taken.exchange(true)) return *entry;
  }
  auto* entry = new Entry{.next = first_entry};
  while (!first_entry.compare_exchange_weak(entry->next, entry)) continue;
  return *entry;
}

}  // namespace

Entry* guard_of(const void* address) {
  for (Entry* entry = first_entry; entry != nullptr; entry = entry->next) {
    const std::byte* start = entry->start;
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (offset < entry->size && entry->start == start) return entry;
  }
  return nullptr;
}

GuardedMapping::GuardedMapping(std::span<const std::byte> mapping) : entry_(take_entry()) {
  handle_bus_errors_first();
  entry_.has_faulted = false;
  entry_.start = const_cast<std::byte*>(mapping.data());
  entry_.size = mapping.size();
}

GuardedMapping::~GuardedMapping() {
  entry_.size = 0;
  entry_.is_taken = false;
}

bool GuardedMapping::has_faulted() const { return entry_.has_faulted; }

}  // namespace norma::os
