#pragma once

// All that the kernels use of CUDA. tests/cuda/emulator has the same names for the host.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#define NORMA_DEVICE __device__ __forceinline__
#define NORMA_DEVICE_CALL __device__ __noinline__ inline
#define NORMA_DEVICE_UNROLL _Pragma("unroll")
#define NORMA_DEVICE_ROLLED _Pragma("unroll 1")

namespace norma::cuda {

NORMA_DEVICE int thread() { return threadIdx.x; }
NORMA_DEVICE int threads() { return blockDim.x; }
NORMA_DEVICE int block_x() { return blockIdx.x; }
NORMA_DEVICE int block_y() { return blockIdx.y; }
NORMA_DEVICE int block_z() { return blockIdx.z; }
NORMA_DEVICE int blocks_y() { return gridDim.y; }
NORMA_DEVICE int blocks_z() { return gridDim.z; }

NORMA_DEVICE std::byte* shared_memory() {
  extern __shared__ uint4 shared[];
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

/// For weights, which no kernel writes, and which are read once.
NORMA_DEVICE void stream_words(const std::byte* from, uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d) {
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(__cvta_generic_to_global(from)));
}

NORMA_DEVICE int atomic_add(int* to, int value) { return atomicAdd(to, value); }

NORMA_DEVICE void sync_block() { __syncthreads(); }
NORMA_DEVICE void sync_warp() { __syncwarp(); }

template <class T>
NORMA_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, value, mask);
}

/// Starts to copy 16 bytes from global to shared memory.
NORMA_DEVICE void copy_async(std::byte* to, const std::byte* from) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(static_cast<uint32_t>(__cvta_generic_to_shared(to))),
      "l"(__cvta_generic_to_global(from))
      : "memory");
}

NORMA_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but the last `pending` of this thread's commits.
template <int pending>
NORMA_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// A warp starts to bring a multiple of 16 bytes into the second-level cache.
NORMA_DEVICE void prefetch(const std::byte* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (thread() % 32 == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(from)),
                 "r"(bytes));
#else
  for (int at = thread() % 32 * 128; at < bytes; at += 32 * 128)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(from + at)));
#endif
}

/// Lets the next kernel start, and waits until the one before has finished and its writes can be seen. Every
/// thread calls it before it touches memory, so kernels take effect in order although their launches overlap.
NORMA_DEVICE void await_turn() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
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

/// (word & mask) | set, in one instruction. The compiler makes two of it when both are constants.
NORMA_DEVICE uint32_t mask_and_set(uint32_t word, uint32_t mask, uint32_t set) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(word) : "r"(mask), "r"(set));
  return word;
}

NORMA_DEVICE uint32_t bits_of(float value) { return __float_as_uint(value); }
NORMA_DEVICE float float_of(uint32_t bits) { return __uint_as_float(bits); }

/// For softmax: its relative error grows with -x.
NORMA_DEVICE float fast_exp(float x) { return __expf(x); }

}  // namespace norma::cuda
