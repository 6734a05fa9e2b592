#pragma once

// The names of src/backends/cuda/nvidia/intrinsics.h, on the host. A call that threads must make together
// passes its line, by which the emulator tells that they are at the same one.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/half.h"

#define NORMA_DEVICE inline
#define NORMA_DEVICE_CALL inline
#define NORMA_DEVICE_UNROLL
#define NORMA_DEVICE_ROLLED

namespace norma::cuda {
namespace emulator {

struct Identity {
  int thread, threads;
  int block_x, block_y, block_z;
  int blocks_x, blocks_z;
};

/// Of the thread that is running.
inline Identity running;

// These check an access, and return where the bytes really are.
const void* checked_load(const void* address, size_t size, size_t alignment);
const void* checked_constant(const void* address, size_t size, size_t alignment);
void* checked_store(void* address, size_t size, size_t alignment);

uint64_t shuffle(uint64_t value, int mask, int line);
void fetch(std::byte* to, const std::byte* from, int bytes, std::byte* signal);
void load_matrices(uint32_t (&words)[4], const std::byte* row, bool transposed, int line);

}  // namespace emulator

inline int thread() { return emulator::running.thread; }
inline int threads() { return emulator::running.threads; }
inline int block_x() { return emulator::running.block_x; }
inline int block_y() { return emulator::running.block_y; }
inline int block_z() { return emulator::running.block_z; }
inline int blocks_x() { return emulator::running.blocks_x; }
inline int blocks_z() { return emulator::running.blocks_z; }

std::byte* shared_memory();

template <class T>
T load(const T* from) {
  T value;
  std::memcpy(&value, emulator::checked_load(from, sizeof(T), alignof(T)), sizeof(T));
  return value;
}

template <class T>
void store(T* to, T value) {
  std::memcpy(emulator::checked_store(to, sizeof(T), alignof(T)), &value, sizeof(T));
}

template <class T>
T load_constant(const T* from) {
  T value;
  std::memcpy(&value, emulator::checked_constant(from, sizeof(T), alignof(T)), sizeof(T));
  return value;
}

template <bool transposed>
void load_matrices(uint32_t (&words)[4], const std::byte* row, int line = __builtin_LINE()) {
  emulator::load_matrices(words, row, transposed, line);
}

int atomic_add(int* to, int value);

void sync_block(int line = __builtin_LINE());
inline void sync_block_apart() { sync_block(0); }
void sync_warp(int line = __builtin_LINE());

template <class T>
T shuffle_xor(T value, int mask, int line = __builtin_LINE()) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::shuffle(bits, mask, line);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

inline uint32_t top_of_warp(uint32_t value, int line = __builtin_LINE()) {
  for (int mask = 1; mask < 32; mask *= 2) value = std::max(value, shuffle_xor(value, mask, line));
  return value;
}

inline bool is_fetching_lane() { return thread() % 32 == 0; }
void make_signals(std::byte* signals, int count, int fetches);
void raise_signal(std::byte* signal);
void await_signal(std::byte* signal, int parity);

template <bool once>
void fetch(std::byte* to, const std::byte* from, int bytes, std::byte* signal) {
  emulator::fetch(to, from, bytes, signal);
}

void prefetch(const std::byte* from, int bytes);
inline void prefetch_near(const std::byte* from) { prefetch(from, 16); }

inline void let_next_start() {}
void await_turn();
void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int line = __builtin_LINE());

bool has_group_mma();
inline void pin(auto& /*value*/) {}
inline void begin_group_mmas() {}
inline void commit_group_mmas() {}
void start_group_mma(float (&sums)[8][4], const uint32_t (&a)[4], const std::byte* slabs, int offset);
void await_group_mmas();

inline uint32_t to_halves(float first, float second) {
  const auto bits = [](float value) -> uint32_t { return std::bit_cast<uint16_t>(static_cast<Half>(value)); };
  return bits(first) | bits(second) << 16;
}

inline float from_half(uint16_t half) { return std::bit_cast<Half>(half); }

inline uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  const auto half = [=](int shift) {
    return from_half(a >> shift) * from_half(b >> shift) + from_half(c >> shift);
  };
  return to_halves(half(0), half(16));
}

inline uint32_t subtract_halves(uint32_t a, uint32_t b) { return fma_halves(b, to_halves(-1, -1), a); }
inline uint32_t multiply_halves(uint32_t a, uint32_t b) { return fma_halves(a, b, to_halves(-0.0f, -0.0f)); }

inline uint32_t rotate_right(uint32_t word, int bits) { return std::rotr(word, bits); }
inline uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i)
    word |= ((uint64_t{high} << 32 | low) >> (nibbles >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return word;
}
inline uint32_t both(uint32_t word, int which) { return (word >> 16 * which & 0xFFFF) * 0x10001; }
inline uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
inline float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }
inline float fast_exp(float x) { return std::exp2(x * 1.44269504f); }

}  // namespace norma::cuda
