#pragma once

#include <cstdint>
#include <functional>

namespace norma {

/// Takes the number of a task, and of the thread that it runs on.
using TaskStep = std::function<void(int64_t task, int thread)>;

/// Runs `make` for tasks 0 to `count` - 1 on up to `threads` threads. After each, the same thread runs `use`,
/// for one task at a time and in their order. The exception of the earliest task that throws ends the work
/// and reaches the caller.
void work_in_order(int64_t count, int threads, const TaskStep& make, const TaskStep& use);

}  // namespace norma
