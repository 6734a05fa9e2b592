// Threads as fibers. One runs until it must meet others, at a barrier, a shuffle or an mma.

#include <ucontext.h>

#include <span>
#include <utility>

#include "base/error.h"
#include "cuda/emulator/intrinsics.h"
#include "cuda/emulator/machine.h"

namespace norma::cuda::emulator {
namespace {

enum class Stop { None, End, BlockBarrier, WarpBarrier, Shuffle, Mma };

/// swapcontext() makes a system call each time, so it only starts a fiber.
struct Context {
  void* registers[5];
};

/// The compiler must not see through these, or it would conclude that no other fiber changes anything.
[[gnu::noipa]] void jump_to(Context& context) { __builtin_longjmp(context.registers, 1); }

[[gnu::noipa]] void switch_context(Context& from, Context& to) {
  if (__builtin_setjmp(from.registers) == 0) jump_to(to);
}

struct Fiber {
  static constexpr size_t stack_bytes = 64 << 10;

  Context context;
  Context start;
  std::unique_ptr<std::byte[]> stack;
  bool has_turn;
  Stop stop;
  int line;

  // What it brought to a shuffle or an mma.
  uint64_t value;
  uint64_t shuffled;
  int mask;
  float* sums;
  const uint32_t* a;
  uint32_t b[2];
};

Fiber fibers[max_threads];
Context scheduler;
const std::function<void()>* running_kernel = nullptr;
std::string fault_message;

void stop_at(Stop stop, int line) {
  Fiber& fiber = fibers[running.thread];
  fiber.stop = stop;
  fiber.line = line;
  switch_context(fiber.context, scheduler);
}

[[gnu::noinline]] void run_thread() {
  (*running_kernel)();
  if (!has_turn) fault("a thread ends without await_turn(), so the next kernel may overtake the last");
  stop_at(Stop::End, 0);
}

/// Every thread starts from this frame, which is never left.
void fiber_main(int index) {
  if (__builtin_setjmp(fibers[index].start.registers) == 0) jump_to(scheduler);
  run_thread();
}

[[gnu::noinline]] void make_fiber(int index) {
  // Stacks of different sizes end in different sets of the cache.
  const size_t bytes = Fiber::stack_bytes + size_t{320} * index;
  fibers[index].stack = std::make_unique_for_overwrite<std::byte[]>(bytes);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fibers[index].stack.get(), .ss_size = bytes};
  makecontext(&context, reinterpret_cast<void (*)()>(fiber_main), 1, index);
  if (__builtin_setjmp(scheduler.registers) == 0) setcontext(&context);
}

/// The layouts are those of mma.m16n8k16 in NVIDIA's PTX manual and in CUTLASS's mma_traits_sm80.hpp.
void multiply_fragments(std::span<Fiber> lanes) {
  float a[16][16];
  float b[16][8];
  float sums[16][8];
  for (int lane = 0; lane < warp_size; ++lane) {
    const int g = lane / 4;
    const int t = lane % 4;
    const Fiber& own = lanes[lane];
    for (int i = 0; i < 8; ++i)
      a[g + i / 2 % 2 * 8][2 * t + i % 2 + i / 4 * 8] = from_half(own.a[i / 2] >> i % 2 * 16);
    for (int i = 0; i < 4; ++i) b[2 * t + i % 2 + i / 2 * 8][g] = from_half(own.b[i / 2] >> i % 2 * 16);
    for (int i = 0; i < 4; ++i) sums[g + i / 2 * 8][2 * t + i % 2] = own.sums[i];
  }
  for (int k = 0; k < 16; ++k) {
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 8; ++column) sums[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 4; ++i) lanes[lane].sums[i] = sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  }
}

/// Where all of these have stopped.
Stop common_stop(std::span<const Fiber> threads) {
  for (const Fiber& fiber : threads) {
    if (fiber.stop != threads[0].stop || fiber.line != threads[0].line)
      fail("threads that must meet diverge, to lines {} and {} (0 is the end)", threads[0].line, fiber.line);
  }
  return threads[0].stop;
}

int turn_of(Order order, int index, int count) { return order == Order::Forward ? index : count - 1 - index; }

/// Runs a warp as far as it can go alone.
void run_warp(Order order, int warp) {
  const std::span lanes(fibers + warp * warp_size, warp_size);
  for (;;) {
    for (int i = 0; i < warp_size; ++i) {
      running.thread = warp * warp_size + turn_of(order, i, warp_size);
      Fiber& fiber = fibers[running.thread];
      has_turn = fiber.has_turn;
      switch_context(scheduler, fiber.stop == Stop::None ? fiber.start : fiber.context);
      if (!fault_message.empty()) throw Error(std::exchange(fault_message, {}));
    }
    switch (common_stop(lanes)) {
      case Stop::WarpBarrier:
        clock.warp_barriers[warp] = ++clock.now;
        break;
      case Stop::Shuffle:
        for (int lane = 0; lane < warp_size; ++lane)
          lanes[lane].shuffled = lanes[lane ^ lanes[lane].mask].value;
        break;
      case Stop::Mma:
        multiply_fragments(lanes);
        break;
      default:
        return;
    }
  }
}

void run_block(Order order, int shared_bytes) {
  const std::span threads(fibers, running.threads);
  for (Fiber& fiber : threads) {
    fiber.stop = Stop::None;
    fiber.has_turn = false;
  }
  clock.block = ++clock.now;
  start_shared_memory(shared_bytes);
  const int warps = running.threads / warp_size;
  do {
    clock.barrier = ++clock.now;
    for (int i = 0; i < warps; ++i) run_warp(order, turn_of(order, i, warps));
  } while (common_stop(threads) == Stop::BlockBarrier);
}

}  // namespace

void run_grid(Order order, Grid blocks, int threads, int shared_bytes, const std::function<void()>& kernel) {
  for (int i = 0; i < threads; ++i) {
    if (!fibers[i].stack) make_fiber(i);
  }
  const auto forget = [](const void*) { running_kernel = nullptr; };
  const std::unique_ptr<const void, decltype(forget)> while_running(running_kernel = &kernel);
  clock.launch = ++clock.now;
  const int count = blocks.x * blocks.y * blocks.z;
  for (int i = 0; i < count; ++i) {
    const int block = turn_of(order, i, count);
    running = {0,        threads, block % blocks.x, block / blocks.x % blocks.y, block / blocks.x / blocks.y,
               blocks.y, blocks.z};
    run_block(order, shared_bytes);
  }
}

void fault(const std::string& what) {
  if (running_kernel == nullptr) throw Error(what);
  fault_message = fmt::format("{}, in thread {} of block ({}, {}, {})", what, running.thread, running.block_x,
                              running.block_y, running.block_z);
  jump_to(scheduler);
  __builtin_unreachable();
}

uint64_t shuffle(uint64_t value, int mask, int line) {
  Fiber& fiber = fibers[running.thread];
  fiber.value = value;
  fiber.mask = mask;
  stop_at(Stop::Shuffle, line);
  return fiber.shuffled;
}

}  // namespace norma::cuda::emulator

namespace norma::cuda {

void sync_block(int line) { emulator::stop_at(emulator::Stop::BlockBarrier, line); }
void sync_warp(int line) { emulator::stop_at(emulator::Stop::WarpBarrier, line); }
void await_turn() { emulator::has_turn = emulator::fibers[thread()].has_turn = true; }

void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int line) {
  emulator::Fiber& fiber = emulator::fibers[thread()];
  fiber.sums = sums;
  fiber.a = a;
  fiber.b[0] = b0;
  fiber.b[1] = b1;
  emulator::stop_at(emulator::Stop::Mma, line);
}

}  // namespace norma::cuda
