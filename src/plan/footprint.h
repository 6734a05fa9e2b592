#pragma once

#include <cstdint>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::plan {

/// About how many bytes a plan needs.
struct Footprint {
  uint64_t weights;
  uint64_t page;      // Of the KV cache.
  uint64_t sequence;  // Of recurrent state.
  uint64_t windowed;  // The part of a page that is read only through windows.
  int window;         // The widest of those, in positions, or 0.
};

/// The widest window through which a StoreKv is read, or 0 if anything reads all of it.
int window_of(const Plan& plan, NodeId store);

/// The most blocks that end in one page.
inline int blocks_in_page(const StoreBlocks& op) { return (page_size - 1) / op.size + 1; }

/// Of one head's key or value, with its scales.
uint64_t cached_bytes(CacheType type, uint64_t size);

Footprint footprint(const Plan& plan, const BackendOptions& options);

}  // namespace norma::plan
