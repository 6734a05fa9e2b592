#pragma once

// What the parts of the emulator share.

#include <string>

#include "cuda/emulator/emulator.h"

namespace norma::cuda::emulator {

/// Ticks whenever threads are brought into order. Each field is when the present one began.
struct Clock {
  uint64_t now = 1;
  uint64_t launch = 1;
  uint64_t block = 1;
  uint64_t barrier = 1;
  uint64_t warp_barriers[max_warps] = {};
};

inline Clock clock;

// threads.cpp

void run_grid(Order order, Grid blocks, int threads, int shared_bytes, const std::function<void()>& kernel);

/// Ends the launch with an Error, or throws one if no kernel is running.
[[noreturn]] void fault(const std::string& what);

/// Whether the running thread has called await_turn().
inline bool has_turn = false;

// memory.cpp. Device addresses are not mapped, so following one without load() or store() crashes.

void* new_allocation(size_t bytes);

/// Returns its size.
size_t delete_allocation(void* address);

bool is_on_device(const void* address);

/// Where the bytes really are, for a copy from or to them.
const std::byte* copied_from(const void* address, size_t bytes);
std::byte* copied_to(void* address, size_t bytes);

/// For a new block: nothing in it is written, and no copy into it is pending.
void start_shared_memory(int bytes);

}  // namespace norma::cuda::emulator
