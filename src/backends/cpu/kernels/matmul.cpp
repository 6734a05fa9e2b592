// Which unpacker and which arithmetic each weight type gets.

#include "backends/cpu/kernels/byte_products.h"
#include "backends/cpu/kernels/float_products.h"
#include "backends/cpu/kernels/formats.h"
#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/kernels/table.h"
#include "backends/cpu/kernels/word_products.h"

namespace norma::cpu::NORMA_ISA {
namespace {

template <class Format>
MatMulKernels quantized() {
  if constexpr (Format::coding.reach != Coding::signed_byte || signed_bytes == SignedBytes::Native) {
    return kernels_of<ByteProducts<Format>>();
  } else if constexpr (signed_bytes == SignedBytes::Offset) {
    return kernels_of<ByteProducts<Unsigned<Format>>>();
  } else {
    return kernels_of<WordProducts<Format>>();
  }
}

}  // namespace

MatMulKernels matmul_kernels(gguf::TensorType type) {
  using Type = gguf::TensorType;
  switch (type) {
    case Type::F32:
      return kernels_of<FloatProducts<F32Format>>();
    case Type::F16:
      return kernels_of<FloatProducts<F16Format>>();
    case Type::BF16:
      return kernels_of<FloatProducts<BF16Format>>();
    case Type::Q4_0:
      return quantized<Q4_0>();
    case Type::Q5_0:
      return quantized<Q5_0>();
    case Type::Q8_0:
      return quantized<Q8_0>();
    case Type::Q4_K:
      return quantized<Q4_K>();
    case Type::Q5_K:
      return quantized<Q5_K>();
    case Type::Q6_K:
      return quantized<Q6_K>();
    default:
      __builtin_trap();
  }
  __builtin_unreachable();
}

}  // namespace norma::cpu::NORMA_ISA
