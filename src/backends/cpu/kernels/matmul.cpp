// Which unpacker and which arithmetic each weight type gets.

#include "backends/cpu/kernels/byte_products.h"
#include "backends/cpu/kernels/codebook_formats.h"
#include "backends/cpu/kernels/float_products.h"
#include "backends/cpu/kernels/formats.h"
#include "backends/cpu/kernels/rounded_products.h"
#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/kernels/table.h"
#include "backends/cpu/kernels/word_products.h"

namespace norma::cpu::NORMA_ISA {
namespace {

template <class Format>
auto products_of() {
  if constexpr (Format::coding.reach != Coding::signed_byte || signed_bytes == SignedBytes::Native) {
    return ByteProducts<Format>{};
  } else if constexpr (signed_bytes == SignedBytes::Offset) {
    return ByteProducts<Unsigned<Format>>{};
  } else {
    return WordProducts<Format>{};
  }
}

/// For the types that most files use.
template <class Format>
MatMulKernels common() {
  return kernels_of<decltype(products_of<Format>())>();
}

/// Each count of rows that is multiplied without unpacking first is another loop to compile.
template <class Products>
struct FewLoops : Products {
  static constexpr int direct_rows = min(2, most_direct_rows);
};

template <class Format>
MatMulKernels uncommon() {
  return kernels_of<FewLoops<decltype(products_of<Format>())>>();
}

template <class Format>
MatMulKernels with_codebook() {
  using Products = FewLoops<ByteProducts<typename Format::Expanded>>;
  return {encoding_of<typename Products::Record>(),
          [](int inputs) { return PackedChunk<Format>::bytes(inputs); }, PackedChunk<Format>::pack,
          look_up_and_multiply<Format, multiply_strip<Products>>};
}

/// Beside such fine weights, activations of 8 bits would more than double the error. Where words are slow,
/// the step multiplies what they leave too.
template <class Format>
MatMulKernels exact() {
  if constexpr (signed_bytes == SignedBytes::Native) {
    return common<Format>();
  } else {
    return kernels_of<FewLoops<WordProducts<Format>>>();
  }
}

template <bool is_faster = has_fast_words>
MatMulKernels rounded_where_faster(gguf::TensorType type) {
  using Type = gguf::TensorType;
  if constexpr (is_faster) {
    if (type == Type::Q8_0) return kernels_of<RoundedProducts<RoundedBytes>>();
    MatMulKernels halves = kernels_of<RoundedProducts<RoundedHalves<F16Format>>>();
    if (type == Type::BF16) halves.pack = RoundedHalves<BF16Format>::pack;
    if (type == Type::F16 || type == Type::BF16) return halves;
  }
  return matmul_kernels(type);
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
    case Type::F8_E4M3:
      return kernels_of<FewLoops<FloatProducts<F8Format>>>();
    case Type::Q8_0:
      return exact<Q8_0>();
    case Type::Q4_0:
      return common<Q4_0>();
    case Type::Q4_1:
      return uncommon<Q4_1>();
    case Type::Q5_0:
      return common<Q5_0>();
    case Type::Q5_1:
      return uncommon<Q5_1>();
    case Type::Q2_K:
      return uncommon<Q2_K>();
    case Type::Q3_K:
      return uncommon<Q3_K>();
    case Type::Q4_K:
      return common<Q4_K>();
    case Type::Q5_K:
      return common<Q5_K>();
    case Type::Q6_K:
      return common<Q6_K>();
    case Type::IQ1_S:
      return with_codebook<IQ1_S>();
    case Type::IQ1_M:
      return with_codebook<IQ1_M>();
    case Type::IQ2_XXS:
      return with_codebook<IQ2_XXS>();
    case Type::IQ2_XS:
      return with_codebook<IQ2_XS>();
    case Type::IQ2_S:
      return with_codebook<IQ2_S>();
    case Type::IQ3_XXS:
      return with_codebook<IQ3_XXS>();
    case Type::IQ3_S:
      return with_codebook<IQ3_S>();
    case Type::IQ4_NL:
      return uncommon<IQ4_NL>();
    case Type::IQ4_XS:
      return common<IQ4_XS>();
    case Type::MXFP4:
      return common<MXFP4>();
    case Type::NVFP4:
      return uncommon<NVFP4>();
    case Type::Q1_0:
      return uncommon<Q1_0>();
    case Type::Q2_0:
      return uncommon<Q2_0>();
    case Type::TQ1_0:
      return uncommon<TQ1_0>();
    case Type::TQ2_0:
      return uncommon<TQ2_0>();
    case Type::I32:  // No matrix has these.
    case Type::I64:
      break;
  }
  __builtin_unreachable();
}

MatMulKernels matmul_kernels_rounding_halves(gguf::TensorType type) { return rounded_where_faster(type); }

}  // namespace norma::cpu::NORMA_ISA
