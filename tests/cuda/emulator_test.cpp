// The emulator must notice each kind of mistake, or passing on it would mean little.

#include "cuda/emulator/intrinsics.h"
#include "cuda/rig.h"
#include "support/errors.h"

namespace norma::testing {
namespace {

class CudaEmulator : public ::testing::Test {
 protected:
  using Body = std::function<void(int* global, int* shared)>;

  /// In two blocks of 64 threads, with 64 words of each kind of memory. The first 32 global ones are set.
  static auto launching(const Body& body, bool in_turn = true) {
    return [=] {
      EmulatedRuntime runtime;
      auto* global = static_cast<int*>(runtime.allocate(cuda::Memory::Device, 256));
      runtime.zero(global, 128);
      runtime.launch({2}, 64, 256, [&] {
        if (in_turn) cuda::await_turn();
        body(global, reinterpret_cast<int*>(cuda::shared_memory()));
      });
      runtime.wait();
    };
  }
};

using cuda::load;
using cuda::store;
using cuda::thread;

TEST_F(CudaEmulator, CatchesBadAccesses) {
  struct alignas(16) Four {
    int words[4];
  };
  EXPECT_THAT(launching([](int* global, int*) { load(global + 64); }), FailsWith("out of the bounds"));
  EXPECT_THAT(launching([](int*, int* shared) { store(shared + thread() + 1, 0); }),
              FailsWith("out of the bounds"));
  EXPECT_THAT(launching([](int* global, int*) { load(reinterpret_cast<Four*>(global + 2)); }),
              FailsWith("misaligned"));
  EXPECT_THAT(launching([](int* global, int*) { load(global + thread()); }), FailsWith("uninitialised"));
  static const int on_the_host = 0;
  EXPECT_THAT(launching([](int*, int*) { load(&on_the_host); }), FailsWith("not the device's"));
  const auto reads_the_last_blocks = [](int*, int* shared) {
    cuda::block_x() == 0 ? store(shared + thread(), 1) : void(load(shared + thread()));
  };
  EXPECT_THAT(launching(reads_the_last_blocks), FailsWith("uninitialised"));
  EXPECT_DEATH(*static_cast<volatile int*>(EmulatedRuntime().allocate(cuda::Memory::Device, 4)) = 1, "");
}

TEST_F(CudaEmulator, CatchesRaces) {
  const auto reading_thread_0 = [](void (*between)(), bool then_writing = false) {
    return launching([=](int*, int* shared) {
      if (thread() == 0) store(shared, 1);
      between();
      load(shared);
      if (then_writing && thread() == 63) store(shared, 2);
    });
  };
  EXPECT_THAT(reading_thread_0([] {}), FailsWith("races with another thread's write, in thread 1 "));
  EXPECT_THAT(reading_thread_0([] { cuda::sync_warp(); }),
              FailsWith("races with another thread's write, in thread 32 "));
  EXPECT_NO_THROW(reading_thread_0([] { cuda::sync_block(); })());
  EXPECT_THAT(reading_thread_0([] { cuda::sync_block(); }, true),
              FailsWith("races with another thread's read"));
  EXPECT_THAT(launching([](int* global, int*) { store(global + thread(), 1); }),
              FailsWith("of block (1, 0, 0)"));
  EXPECT_THAT(launching([](int* global, int*) { load(global); }, false), FailsWith("before await_turn()"));
  EXPECT_THAT(launching([](int*, int*) {}, false), FailsWith("ends without await_turn()"));
}

TEST_F(CudaEmulator, CatchesFetchesThatAreNotAwaitedOrThatOvertakeAReader) {
  const auto fetching_twice = [](bool reader_waits, bool fetcher_waits, int fetches = 1) {
    return launching([=](int* global, int* shared) {
      auto* bytes = reinterpret_cast<std::byte*>(shared);
      cuda::make_signals(bytes + 16, 1, fetches);
      for (int time = 0; time < 2; ++time) {
        if (thread() < cuda::warp_size && fetcher_waits) cuda::await_signal(bytes + 24, time ^ 1);
        if (thread() == 0) cuda::fetch<true>(bytes, reinterpret_cast<std::byte*>(global), 16, bytes + 16);
        cuda::sync_warp();
        if (reader_waits) cuda::await_signal(bytes + 16, time);
        load(shared);
        cuda::raise_signal(bytes + 24);
      }
    });
  };
  EXPECT_NO_THROW(fetching_twice(true, true)());
  EXPECT_THAT(fetching_twice(false, true), FailsWith("uninitialised"));
  EXPECT_THROW(fetching_twice(true, false)(), Error);
  EXPECT_THAT(fetching_twice(true, true, 2), FailsWith("a signal that none will raise"));
}

TEST_F(CudaEmulator, CatchesDivergence) {
  const auto one_warp_waits = [](int*, int*) {
    if (thread() < 32) cuda::sync_block();
  };
  const auto one_lane_shuffles = [](int*, int*) {
    if (thread() == 3) cuda::shuffle_xor(1, 1);
  };
  EXPECT_THAT(launching(one_warp_waits), FailsWith("diverge"));
  EXPECT_THAT(launching(one_lane_shuffles), FailsWith("diverge"));
}

#ifdef NORMA_CALLS_ARE_AS_WRITTEN
/// Inlined, the two calls would be two instructions, which an aligned barrier may not be.
TEST_F(CudaEmulator, CatchesABarrierThatWarpsReachByDifferentCalls) {
  const auto meeting_twice = [](auto meet) {
    return [=](int*, int*) {
      if (thread() < 32) meet();
      if (thread() >= 32) meet();
    };
  };
  EXPECT_THAT(launching(meeting_twice([] { cuda::sync_block(); })), FailsWith("by different calls"));
  EXPECT_NO_THROW(launching(meeting_twice([] { cuda::sync_block_apart(); }))());
}
#endif

TEST_F(CudaEmulator, CatchesTheHostsMistakes) {
  EmulatedRuntime runtime;
  const auto launch = [&](cuda::Grid blocks, int threads, int shared_bytes) {
    return [=, &runtime] { runtime.launch(blocks, threads, shared_bytes, [] {}); };
  };
  EXPECT_THAT(launch({0}, 32, 0), FailsWith("cannot be launched"));
  EXPECT_THAT(launch({1, 65536}, 32, 0), FailsWith("cannot be launched"));
  EXPECT_THAT(launch({1}, 512, 0), FailsWith("cannot be launched"));
  EXPECT_THAT(launch({1}, 32, 228 << 10), FailsWith("cannot be launched"));
  EXPECT_THAT([&] { runtime.capture([&] { runtime.wait(); }); }, FailsWith("being captured"));
}

}  // namespace
}  // namespace norma::testing
