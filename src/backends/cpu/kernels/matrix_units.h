#pragma once

// For processors that multiply whole matrices of bytes. They find the same integer sums as the plain kernels,
// whose packing and scaling they share, so the results have the same bits.

#include "backends/cpu/kernels/byte_products.h"
#include "backends/cpu/kernels/formats.h"
#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/kernels/table.h"

namespace norma::cpu::NORMA_ISA {

/// `Unit` is an UnpackedBytes with `least_rows`, and a `Session` that lasts while it is used.
template <class Format, template <Coding> class Unit>
struct UnitProducts : ByteProducts<Format> {
  using Unpacked = Unit<Format::coding>;

  template <gguf::TensorType type>
  static MatMulKernels kernels() {
    MatMulKernels made = matmul_kernels(type);
    made.multiply = [](const Product& product) {
      if (product.row_count < Unpacked::least_rows) return matmul_kernels(type).multiply(product);
      [[maybe_unused]] const typename Unpacked::Session session;
      sweep_panels<UnitProducts>(product);
    };
    return made;
  }
};

template <template <Coding> class Unit, MatMulKernels (*others)(gguf::TensorType)>
MatMulKernels on_unit_or(gguf::TensorType type) {
  using Type = gguf::TensorType;
  if (type == Type::Q4_0) return UnitProducts<Q4_0, Unit>::template kernels<Type::Q4_0>();
  if (type == Type::Q4_K) return UnitProducts<Q4_K, Unit>::template kernels<Type::Q4_K>();
  if (type == Type::Q5_0) return UnitProducts<Q5_0, Unit>::template kernels<Type::Q5_0>();
  if (type == Type::Q5_K) return UnitProducts<Q5_K, Unit>::template kernels<Type::Q5_K>();
  if (type == Type::Q6_K) return UnitProducts<Q6_K, Unit>::template kernels<Type::Q6_K>();
  if (type == Type::MXFP4) return UnitProducts<MXFP4, Unit>::template kernels<Type::MXFP4>();
  if constexpr (signed_bytes == SignedBytes::Native) {
    if (type == Type::Q8_0) return UnitProducts<Q8_0, Unit>::template kernels<Type::Q8_0>();
  }
  return others(type);
}

template <template <Coding> class Unit>
Kernels kernels_with(const char* name) {
  Kernels table = kernels();
  table.name = name;
  table.matmul = on_unit_or<Unit, matmul_kernels>;
  table.matmul_rounding_halves = on_unit_or<Unit, matmul_kernels_rounding_halves>;
  return table;
}

}  // namespace norma::cpu::NORMA_ISA
