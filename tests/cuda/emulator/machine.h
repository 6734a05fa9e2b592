#pragma once

// What the parts of the emulator share.

#include <array>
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

/// Beyond the warps, there are the thread that only fetches and the engine that copies for fetch().
constexpr int engine = max_threads + warp_size;

/// For each warp and for those two, a time before which a thread has seen all that they did, through signals.
using Horizon = std::array<uint64_t, engine / warp_size + 1>;

inline Horizon horizons[max_threads + 1];

// threads.cpp

void run_grid(Order order, Grid blocks, int threads, int shared_bytes, const std::function<void()>& kernel);

/// Ends the launch with an Error, or throws one if no kernel is running.
[[noreturn]] void fault(const std::string& what);

/// Lets other threads run. The caller waits for one of them.
void yield();

/// Whether the running thread has called await_turn().
inline bool has_turn = false;

// memory.cpp. Device addresses are not mapped, so following one without load() or store() crashes.

/// That of the runtime which has its turn.
inline int current_gpu = 0;

void* new_allocation(size_t bytes);

/// Returns its size.
size_t delete_allocation(void* address);

bool is_on_device(const void* address);

/// Where the bytes really are, for a copy from or to them.
const std::byte* copied_from(const void* address, size_t bytes);
std::byte* copied_to(void* address, size_t bytes);

/// For a new block: nothing in it is written.
void start_shared_memory(int bytes);

/// Until it ends, what a copy writes counts as never written.
void start_copy(std::byte* to, const std::byte* from, int bytes);
void end_copy(std::byte* to, const std::byte* from, int bytes);

/// A checked load for the tensor cores, which may take columns that nothing has written. Those are NaN.
void load_halves(void* to, const std::byte* from, size_t bytes);

// signals.cpp

/// For a new block.
void forget_signals();

}  // namespace norma::cuda::emulator
