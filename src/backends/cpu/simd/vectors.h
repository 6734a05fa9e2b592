#pragma once

// Kernel files are compiled once for each instruction set, into the namespace NORMA_ISA. Operators on these
// types work lane by lane on any of them; an instruction set's header adds what operators cannot say.

#include <cstddef>
#include <cstdint>

#define NORMA_UNROLL _Pragma("GCC unroll 16")

// g++ does not flatten through a function marked so, and may leave its lambdas as calls. The loops around
// tiles are therefore plain functions, called from one that is marked [[gnu::flatten]].
#define NORMA_INLINE [[gnu::always_inline]] inline

namespace norma::cpu::NORMA_ISA {

constexpr int vector_bytes = NORMA_VECTOR_BYTES;
constexpr int lanes = vector_bytes / 4;

using F32 = float __attribute__((vector_size(vector_bytes)));
using F64 = double __attribute__((vector_size(vector_bytes)));
using I32 = int32_t __attribute__((vector_size(vector_bytes)));
using U32 = uint32_t __attribute__((vector_size(vector_bytes)));
using I16 = int16_t __attribute__((vector_size(vector_bytes)));
using U16 = uint16_t __attribute__((vector_size(vector_bytes)));
using U8 = uint8_t __attribute__((vector_size(vector_bytes)));

/// How an instruction set multiplies weights that fill a signed byte.
enum class SignedBytes {
  Native,   // Its byte product takes them as they are.
  Offset,   // Its byte product wants them unsigned.
  Widened,  // Its byte product would saturate, so it multiplies 16-bit words.
};

template <class To, class From>
NORMA_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
NORMA_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
NORMA_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

NORMA_INLINE I32 signed_byte_of(U32 word, int byte) { return as<I32>(word << (24 - 8 * byte)) >> 24; }
NORMA_INLINE F32 splat(float value) { return value - F32{}; }
NORMA_INLINE F32 to_float(I32 value) { return __builtin_convertvector(value, F32); }

}  // namespace norma::cpu::NORMA_ISA
