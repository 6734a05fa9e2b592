#pragma once

// Sizes that suit the machine.

#include "engine/loading/load_options.h"
#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::engine {

/// What Auto leaves room for unless a size is given, and what a cache that is not the host's alone holds for
/// each sequence, unless one context is more.
constexpr int useful_context = 4096;

inline int useful_pages(int context, int sequences) {
  return std::max(plan::pages_for(context), sequences * plan::pages_for(useful_context));
}

/// The bytes of prefixes that may be kept though no request is using them.
uint64_t cache_bytes_for(const LoadOptions& options);

/// Settles every size for the host's part of a plan. By default the context is the model's own, or as much of
/// it as memory holds.
plan::BackendOptions fitted_options(const plan::Plan& plan, const LoadOptions& options, uint64_t memory,
                                    uint64_t address_space = UINT64_MAX);

/// Settles the pages, unless they were given, and then the context.
void fit_cache(plan::BackendOptions& fitted, const LoadOptions& options, uint64_t room_pages,
               uint64_t most_pages);

/// About the most that a plan takes on the CPU, with full caches.
uint64_t memory_needed(const plan::Plan& plan, const plan::BackendOptions& fitted,
                       const LoadOptions& options);

/// How much of a later model's `memory` a full cache takes, with its share of what is left to requests.
uint64_t memory_to_promise(const plan::Plan& plan, const plan::BackendOptions& fitted);

}  // namespace norma::engine
