// Threads as fibers. One runs until it must meet others, at a barrier, a shuffle or an mma.

#include <ucontext.h>

#include <span>
#include <utility>

#include "base/error.h"
#include "cuda/emulator/intrinsics.h"
#include "cuda/emulator/machine.h"

namespace norma::cuda::emulator {
namespace {

enum class Stop { None, End, Yield, BlockBarrier, WarpBarrier, Shuffle, Mma, Matrices };

/// swapcontext() makes a system call each time, so it only starts a fiber.
struct Context {
  void* registers[5];
};

/// The compiler must not see through these, or it would conclude that no other fiber changes anything.
[[gnu::noipa]] void jump_to(Context& context) { __builtin_longjmp(context.registers, 1); }

[[gnu::noipa]] void switch_context(Context& from, Context& to) {
  if (__builtin_setjmp(from.registers) == 0) jump_to(to);
}

/// It is done as late as it may be, so that a missing wait shows.
struct GroupMma {
  float (*sums)[4];
  uint32_t a[4];
  const std::byte* slabs;
  int start;

  /// Of this lane, for the eight columns from `first`. The swizzle is the one of 128 bytes in the PTX manual.
  uint32_t b(int first, int half) const {
    const int column = first + running.thread % warp_size / 4;
    const int offset = start + 128 * column + 16 * half + running.thread % 4 * 4;
    uint32_t word;
    load_halves(&word, slabs + (offset ^ (offset >> 3 & 0x70)), sizeof word);
    return word;
  }
};

struct Fiber {
  static constexpr size_t stack_bytes = 256 << 10;

  Context context;
  Context start;
  std::unique_ptr<std::byte[]> stack;
  bool has_turn;
  Stop stop;
  int line;
  uint64_t calls;  // Those that led to the line.
  const void* first_frame;

  // What it brought to a shuffle or an mma.
  uint64_t value;
  uint64_t shuffled;
  int mask;
  float* sums;
  const uint32_t* a;
  uint32_t b[2];

  // For load_matrices().
  uint16_t row[8];
  uint32_t* words;
  bool transposed;

  std::vector<GroupMma> group_mmas;
};

Fiber fibers[max_threads + 1];  // One stands for all the fetchers.
Context scheduler;
Order running_order;
const std::function<void()>* running_kernel = nullptr;
std::string fault_message;

/// A hash of the return addresses on the stack, or 0 in a build where they are not those of the source.
[[gnu::noinline]] uint64_t calls_since([[maybe_unused]] const void* first_frame) {
  uint64_t hash = 0;
#ifdef NORMA_CALLS_ARE_AS_WRITTEN
  struct Frame {
    const Frame* caller;
    uint64_t return_address;
  };
  for (auto* frame = static_cast<const Frame*>(__builtin_frame_address(0)); frame != first_frame;
       frame = frame->caller)
    hash = hash * 1'000'003 + frame->return_address;
#endif
  return hash;
}

/// With a line of 0, threads may have come by any way.
void stop_at(Stop stop, int line) {
  Fiber& fiber = fibers[running.thread];
  fiber.stop = stop;
  fiber.line = line;
  fiber.calls = line == 0 ? 0 : calls_since(fiber.first_frame);
  switch_context(fiber.context, scheduler);
}

[[gnu::noinline]] void run_thread() {
  fibers[running.thread].first_frame = __builtin_frame_address(0);
  (*running_kernel)();
  if (!has_turn && running.thread < running.threads)
    fault("a thread ends without await_turn(), so the next kernel may overtake the last");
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

void deal_matrices(std::span<Fiber> lanes) {
  for (int i = 0; i < 4 * warp_size; ++i) {
    const Fiber& own = lanes[i / 4];
    const auto element = [&](int half) -> uint32_t {
      const int g = i / 16;
      const int other = i / 4 % 4 * 2 + half;
      return own.transposed ? lanes[i % 4 * 8 + other].row[g] : lanes[i % 4 * 8 + g].row[other];
    };
    own.words[i % 4] = element(0) | element(1) << 16;
  }
}

/// Where all of these have stopped.
Stop common_stop(std::span<const Fiber> threads) {
  for (const Fiber& fiber : threads) {
    if (fiber.stop != threads[0].stop || fiber.line != threads[0].line)
      fail("threads that must meet diverge, to lines {} and {} (0 is the end)", threads[0].line, fiber.line);
    if (fiber.calls != threads[0].calls)
      fail("threads that must meet reach line {} by different calls", fiber.line);
  }
  return threads[0].stop;
}

bool waits(const Fiber& fiber) { return fiber.stop == Stop::Yield; }

int turn_of(Order order, int index, int count) { return order == Order::Forward ? index : count - 1 - index; }

/// Runs a warp, or the fetcher, as far as it can go alone.
void run_warp(Order order, std::span<Fiber> lanes) {
  const int warp = static_cast<int>(lanes.data() - fibers) / warp_size;
  for (bool only_waiting = std::ranges::any_of(lanes, waits);; only_waiting = false) {
    for (int i = 0; i < std::ssize(lanes); ++i) {
      running.thread = warp * warp_size + turn_of(order, i, static_cast<int>(lanes.size()));
      Fiber& fiber = fibers[running.thread];
      if (only_waiting && !waits(fiber)) continue;
      has_turn = fiber.has_turn;
      switch_context(scheduler, fiber.stop == Stop::None ? fiber.start : fiber.context);
      if (!fault_message.empty()) throw Error(std::exchange(fault_message, {}));
    }
    if (std::ranges::any_of(lanes, waits)) return;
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
      case Stop::Matrices:
        deal_matrices(lanes);
        break;
      default:
        return;
    }
  }
}

void run_block(Order order, bool has_fetcher, int shared_bytes) {
  const std::span all(fibers, running.threads + (has_fetcher ? 1 : 0));
  for (Fiber& fiber : all) {
    fiber.stop = Stop::None;
    fiber.has_turn = false;
    fiber.group_mmas.clear();
  }
  clock.barrier = clock.block = ++clock.now;
  start_shared_memory(shared_bytes);
  forget_signals();
  const int warps = parts_in(std::ssize(all), warp_size);
  const std::span threads = all.first(running.threads);
  for (bool released = true;;) {
    const uint64_t before = clock.now;
    for (int i = 0; i < warps; ++i) {
      const std::span rest = all.subspan(turn_of(order, i, warps) * size_t{warp_size});
      const std::span lanes = rest.first(std::min<size_t>(rest.size(), warp_size));
      if ((released && lanes[0].stop != Stop::End) || std::ranges::any_of(lanes, waits))
        run_warp(order, lanes);
    }
    const bool is_stuck = !released && clock.now == before;
    released = std::ranges::none_of(threads, waits) && common_stop(threads) == Stop::BlockBarrier;
    if (released) {
      clock.barrier = ++clock.now;
    } else if (std::ranges::none_of(all, waits)) {
      return;
    } else if (is_stuck) {
      fail("threads wait for a signal that none will raise");
    }
  }
}

}  // namespace

void run_grid(Order order, Grid blocks, int threads, int shared_bytes, const std::function<void()>& kernel) {
  const bool has_fetcher = threads % warp_size != 0;
  threads -= threads % warp_size;
  for (int i = 0; i <= threads; ++i) {
    if (!fibers[i].stack) make_fiber(i);
  }
  const auto forget = [](const void*) { running_kernel = nullptr; };
  const std::unique_ptr<const void, decltype(forget)> while_running(running_kernel = &kernel);
  running_order = order;
  clock.launch = ++clock.now;
  const int count = blocks.x * blocks.y * blocks.z;
  for (int i = 0; i < count; ++i) {
    const int block = turn_of(order, i, count);
    running = {0,        threads, block % blocks.x, block / blocks.x % blocks.y, block / blocks.x / blocks.y,
               blocks.x, blocks.z};
    run_block(order, has_fetcher, shared_bytes);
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

void load_matrices(uint32_t (&words)[4], const std::byte* row, bool transposed, int line) {
  Fiber& fiber = fibers[running.thread];
  load_halves(fiber.row, row, sizeof fiber.row);
  fiber.words = words;
  fiber.transposed = transposed;
  stop_at(Stop::Matrices, line);
}

void yield() { stop_at(Stop::Yield, 0); }

}  // namespace norma::cuda::emulator

namespace norma::cuda {

bool has_group_mma() { return emulator::running_order == emulator::Order::Forward; }

void start_group_mma(float (&sums)[8][4], const uint32_t (&a)[4], const std::byte* slabs, int offset) {
  if (threads() % (4 * warp_size) != 0 || (slabs - shared_memory()) % 1024 != 0)
    emulator::fault("a group mma has too few warps or misaligned slabs");
  auto& started = emulator::fibers[thread()].group_mmas;
  started.push_back({sums, {a[0], a[1], a[2], a[3]}, slabs, offset});
  started.back().b(0, 0);  // It may also be done at once.
}

void await_group_mmas() {
  auto& started = emulator::fibers[thread()].group_mmas;
  for (const emulator::GroupMma& next : started) {
    for (int i = 0; i < 8; ++i) mma(next.sums[i], next.a, next.b(8 * i, 0), next.b(8 * i, 1));
  }
  started.clear();
}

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
