#pragma once

// All that the kernels use of CUDA. tests/cuda/emulator has the same names for the host.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "backends/cuda/kernels.h"

#define NORMA_DEVICE __device__ __forceinline__
#define NORMA_DEVICE_CALL __device__ __noinline__ inline
#define NORMA_DEVICE_UNROLL _Pragma("unroll")
#define NORMA_DEVICE_ROLLED _Pragma("unroll 1")

namespace norma::cuda {

NORMA_DEVICE int thread() { return threadIdx.x & 1023; }         // The mask shows that it is not negative.
NORMA_DEVICE int threads() { return blockDim.x & (1023 - 31); }  // Without fetchers.
NORMA_DEVICE int block_x() { return blockIdx.x; }
NORMA_DEVICE int block_y() { return blockIdx.y; }
NORMA_DEVICE int block_z() { return blockIdx.z; }
NORMA_DEVICE int blocks_x() { return gridDim.x; }
NORMA_DEVICE int blocks_z() { return gridDim.z; }

NORMA_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(1024) uint4 shared[];
  return reinterpret_cast<std::byte*>(shared);
}

/// No pointer may be __restrict__, which would let the compiler load through it before await_turn().
template <class T>
NORMA_DEVICE T load(const T* from) {
  return *from;
}

template <class T>
NORMA_DEVICE void store(T* to, T value) {
  *to = value;
}

/// For what no kernel writes. It needs no await_turn().
template <class T>
NORMA_DEVICE T load_constant(const T* from) {
  return *from;
}

NORMA_DEVICE uint32_t shared_address(const std::byte* at) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(at));
}

/// Loads four matrices of 8 x 8 halves from shared memory. Lane 8m + r says where row r of matrix m is. Lane
/// 4g + t gets, of each, columns 2t and 2t + 1 of row g, or if `transposed`, rows 2t and 2t + 1 of column g.
template <bool transposed>
NORMA_DEVICE void load_matrices(uint32_t (&words)[4], const std::byte* row) {
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row)));
  }
}

NORMA_DEVICE int atomic_add(int* to, int value) { return atomicAdd(to, value); }

NORMA_DEVICE void sync_block() { asm volatile("barrier.sync.aligned 1, %0;" ::"r"(threads()) : "memory"); }

/// The same for warps that meet from different places in the code.
NORMA_DEVICE void sync_block_apart() { asm volatile("barrier.sync 1, %0;" ::"r"(threads()) : "memory"); }

NORMA_DEVICE void sync_warp() { __syncwarp(); }

template <class T>
NORMA_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, value, mask);
}

NORMA_DEVICE uint32_t top_of_warp(uint32_t value) { return __reduce_max_sync(0xFFFFFFFF, value); }

/// A warp starts to bring a multiple of 16 bytes into the second-level cache.
NORMA_DEVICE void prefetch(const std::byte* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (thread() % 32 == 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#else
  for (int at = thread() % 32 * 128; at < bytes; at += 32 * 128)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(from + at));
#endif
}

/// Starts to bring a line into the first-level cache.
NORMA_DEVICE void prefetch_near(const std::byte* from) { asm volatile("prefetch.L1 [%0];" ::"l"(from)); }

/// The next kernel may start once each block of this one has said so, or has ended.
NORMA_DEVICE void let_next_start() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Waits until the kernel before has finished and its writes can be seen. Every thread calls it before it
/// touches memory that kernels write, so they take effect in order although their launches overlap.
NORMA_DEVICE void await_turn() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

// Shared memory is filled in the background. Whoever fills it and whoever reads it keep in step by signals,
// of 8 bytes each. A signal is raised over and over, and a wait names a time by its parity.

#if __CUDA_ARCH__ >= 900
constexpr int fetching_lanes = 1;  // They only start the copy engine.
#else
constexpr int fetching_lanes = fetcher_threads;
#endif

/// Whether this is one of the lanes that call fetch() for their warp.
NORMA_DEVICE bool is_fetching_lane() { return thread() % 32 < fetching_lanes; }

/// Every thread makes `count` pairs of signals: one that so many `fetches` raise, and one that all threads
/// do.
NORMA_DEVICE void make_signals(std::byte* signals, int count, int fetches) {
  if (thread() < 2 * count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(signals + 8 * thread())),
                 "r"(thread() % 2 == 0 ? fetches * fetching_lanes : threads()));
  }
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
  __syncthreads();
}

// A bulk copy can name the block's own shared memory from CUDA 12.8 on. Naming the cluster's is reported to
// make the driver reserve gigabytes on compute capability 12.0. Code for Hopper alone keeps the form that
// ran.
#if CUDART_VERSION >= 12080 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define NORMA_BULK_COPY "cp.async.bulk.shared::cta.global"
#else
#define NORMA_BULK_COPY "cp.async.bulk.shared::cluster.global"
#endif

/// Starts to copy a multiple of 16 bytes from global to shared memory. What is read `once` is the first to
/// leave the second-level cache, so that code and small parameters stay there from layer to layer.
template <bool once>
NORMA_DEVICE void fetch(std::byte* to, const std::byte* from, int bytes, std::byte* signal) {
#if __CUDA_ARCH__ >= 900
  uint64_t policy;
  if constexpr (once) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  asm volatile(
      "mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;\n" NORMA_BULK_COPY
      ".mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(signal)), "l"(policy)
      : "memory");
#else
  // With no policy: ptxas 13.0 can compile cp.async with one into an illegal instruction.
  for (int at = thread() % 32 * 16; at < bytes; at += fetching_lanes * 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to + at)), "l"(from + at)
                 : "memory");
  }
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(signal)) : "memory");
#endif
}

/// A thread does its part. One lane could do a warp's, but racecheck would not see the others' loads as done.
NORMA_DEVICE void raise_signal(std::byte* signal) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(signal))
               : "memory");
}

/// The first time has parity 0. A wait for parity 1 before it ends at once.
NORMA_DEVICE void await_signal(std::byte* signal, int parity) {
#if __CUDA_ARCH__ >= 900
#define NORMA_TEST_SIGNAL "mbarrier.try_wait"
#else
#define NORMA_TEST_SIGNAL "mbarrier.test_wait"
#endif
  asm volatile("{ .reg .pred done; again: " NORMA_TEST_SIGNAL
               ".parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(shared_address(signal)),
               "r"(parity)
               : "memory");
}

/// sums (16 x 8) += a (16 x 16) b (16 x 8), in halves with float sums. Lane 4g + t has:
///   a:    columns 2t and 2t + 1 of rows g and g + 8, then columns 2t + 8 and 2t + 9 of the same
///   b:    rows 2t and 2t + 1 of column g, then rows 2t + 8 and 2t + 9
///   sums: columns 2t and 2t + 1 of row g, then of row g + 8
NORMA_DEVICE void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Hopper's tensor cores reach their full rate only on group mmas. Four warps start each one together, and it
// runs in the background.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define NORMA_ON_HOPPER(...) asm volatile(__VA_ARGS__)
NORMA_DEVICE bool has_group_mma() { return true; }
#else
#define NORMA_ON_HOPPER(...)
NORMA_DEVICE bool has_group_mma() { return false; }
#endif

/// Keeps the compiler from moving work on a register past a group mma's start or wait.
NORMA_DEVICE void pin(uint32_t& word) { asm volatile("" : "+r"(word)::"memory"); }
NORMA_DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }

NORMA_DEVICE void begin_group_mmas() { NORMA_ON_HOPPER("wgmma.fence.sync.aligned;" :: : "memory"); }
NORMA_DEVICE void commit_group_mmas() { NORMA_ON_HOPPER("wgmma.commit_group.sync.aligned;" :: : "memory"); }

NORMA_DEVICE void await_group_mmas() { NORMA_ON_HOPPER("wgmma.wait_group.sync.aligned 0;" :: : "memory"); }

/// An mma() for each 8 of the 64 columns in a Slab. Their 16 halves are `offset` bytes into `slabs`.
NORMA_DEVICE void start_group_mma([[maybe_unused]] float (&sums)[8][4],
                                  [[maybe_unused]] const uint32_t (&a)[4], const std::byte* slabs,
                                  int offset) {
  constexpr uint64_t layout = uint64_t{1} << 62 | uint64_t{1024 / 16} << 32;  // Swizzled; 8 columns' bytes.
  [[maybe_unused]] const uint64_t descriptor = (layout | shared_address(slabs) / 16) + offset / 16;
#define NORMA_FOUR(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
  NORMA_ON_HOPPER(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
      "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, %36, 1, 1, 1, 0;" : NORMA_FOUR(0),
      NORMA_FOUR(1), NORMA_FOUR(2), NORMA_FOUR(3), NORMA_FOUR(4), NORMA_FOUR(5), NORMA_FOUR(6),
      NORMA_FOUR(7) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor));
#undef NORMA_FOUR
}

// A word holds two halves, the first in its low bits.

NORMA_DEVICE uint32_t to_halves(float first, float second) {
  uint32_t word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
}

NORMA_DEVICE float from_half(uint16_t half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

NORMA_DEVICE uint32_t subtract_halves(uint32_t a, uint32_t b) {
  uint32_t word;
  asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(word) : "r"(a), "r"(b));
  return word;
}

NORMA_DEVICE uint32_t multiply_halves(uint32_t a, uint32_t b) {
  uint32_t word;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(word) : "r"(a), "r"(b));
  return word;
}

NORMA_DEVICE uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t word;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(word) : "r"(a), "r"(b), "r"(c));
  return word;
}

/// The compiler would make two instructions of the two that share a rotation.
NORMA_DEVICE uint32_t rotate_right(uint32_t word, int bits) {
  asm("shf.r.wrap.b32 %0, %0, %0, %1;" : "+r"(word) : "r"(bits));
  return word;
}

/// Of the 8 bytes of two words, those that the low 3 bits of each of 4 nibbles name.
NORMA_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  return __byte_perm(low, high, nibbles & 0x7777);
}

/// The low or the high half of a word, twice.
NORMA_DEVICE uint32_t both(uint32_t word, int which) {
  uint16_t halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(word));
  asm("mov.b32 %0, {%1, %1};" : "=r"(word) : "h"(halves[which]));
  return word;
}

NORMA_DEVICE uint32_t bits_of(float value) { return __float_as_uint(value); }
NORMA_DEVICE float float_of(uint32_t bits) { return __uint_as_float(bits); }

/// For softmax: its relative error grows with -x.
NORMA_DEVICE float fast_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}

}  // namespace norma::cuda
