#pragma once

#include <cstdint>

#include "plan/backend.h"
#include "plan/cache_limits.h"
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

/// How the host keeps a StoreKv.
struct CacheForm {
  CacheType keys;
  CacheType values;
  bool values_are_keys;  // They are the keys' first elements, as a latent is, and are not kept again.

  /// Of one head at one position, with its scales.
  uint64_t bytes(const StoreKv& shape) const;
};

/// Keys that are chosen among, and their values, have at least 8 bits.
CacheForm cache_form(const Plan& plan, NodeId store, const BackendOptions& options);

Footprint footprint(const Plan& plan, const BackendOptions& options);

}  // namespace norma::plan
