#pragma once

#include <chrono>
#include <functional>

#include "backends/cpu/thread_pool.h"

namespace norma::cpu {

/// Runs steps, but gives up the pool after each turn, even within a step. That changes no result. A turn
/// lasts as long as the wait for it, from `length` to ten times that. `between` is called before each, and
/// may throw.
void run_in_turns(ThreadPool& pool, std::span<const std::unique_ptr<Step>> steps,
                  const std::function<void()>& between, std::chrono::nanoseconds length);

}  // namespace norma::cpu
