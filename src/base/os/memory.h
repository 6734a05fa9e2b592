#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <system_error>

#include "base/os/file.h"

namespace norma::os {

struct Unmap {
  size_t bytes;
  void operator()(std::byte* start) const;
};

/// Starts at a page. The functions that return one return null on failure.
using Mapping = std::unique_ptr<std::byte, Unmap>;

/// Read-only.
Mapping map_file(const File& file, size_t bytes);

/// Zeros, which take up no memory until they are touched.
Mapping map_zeros(size_t bytes);

/// Zeros in huge pages that all take up memory at once, for a system that has no other kind. Null on other
/// systems, or if the user has no right to them, or too few are free.
Mapping map_pinned_huge_pages(size_t bytes);

/// Puts zeros like those of map_zeros() at the same addresses. False on failure.
bool replace_with_zeros(const Mapping& mapping);

void allow_huge_pages(std::span<std::byte> part, bool is_allowed);

/// Deals untouched pages to several NUMA nodes in turn, so that reading them uses the channels of all. A
/// policy that the user has given the process, as with numactl, is left alone.
void interleave_pages(std::span<std::byte> part, const std::set<int>& nodes);

/// Gives back the pages that lie wholly within `part` of a mapping. A file's can still be read. What the
/// others hold is unspecified.
void release_pages(std::span<const std::byte> part);

/// Keeps `part` from being paged out.
std::error_code lock_pages(std::span<const std::byte> part);

/// Call it after freeing much. malloc would keep that memory for the thread that used it.
void give_back_freed_memory();

}  // namespace norma::os
