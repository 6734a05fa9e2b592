#pragma once

#include <atomic>

namespace norma::testing {

/// In a program that has allocations.cpp, operator new first calls this, on every thread. It may throw.
inline std::atomic<void (*)()> allocation_watcher;

}  // namespace norma::testing
