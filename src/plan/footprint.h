#pragma once

#include <cstdint>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::plan {

/// About how many bytes a plan needs.
struct Footprint {
  uint64_t weights;
  uint64_t page;         // Of the KV cache.
  uint64_t sequence;     // Of recurrent state.
  uint64_t windowed;     // The part of a page that is read only through windows.
  int window;            // The widest of those, in positions, or 0.
  uint64_t buffers = 0;  // The part of `weights` that plans which are compiled together share.

  /// Counts a plan that is compiled together with these.
  void add(const Footprint& other);

  /// On a device that takes its cache whole at the start, but for the pages_in_windows().
  uint64_t with_pages(uint64_t pages, const BackendOptions& options) const;
};

/// The most pages that one batch sees through windows of so many positions.
int pages_in_windows(int window, const BackendOptions& options);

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

/// In the file, of those that it multiplies.
uint64_t bytes_of_matrices(const Plan& plan);

Footprint footprint(const Plan& plan, const BackendOptions& options);

}  // namespace norma::plan
