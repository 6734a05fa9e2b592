#pragma once

// The parts of this instruction set's Kernels, each from a file of its own.

#include "backends/cpu/kernels.h"

namespace norma::cpu::NORMA_ISA {

RowKernels row_kernels();
void normalize(const plan::NormParts& norm, int size, const float* x, float* out, int width);
MatMulKernels matmul_kernels(gguf::TensorType type);
MatMulKernels matmul_kernels_rounding_halves(gguf::TensorType type);
void finish(const Epilogue& epilogue);
AttentionKernels attention_kernels();
FullAttentionKernels full_attention_kernels();
SparseKernels sparse_kernels();
CompressedKernels compressed_kernels();
RecurrentKernels recurrent_kernels();
LimitKernels limit_kernels();

Kernels kernels();

// Only for AVX-512.
Kernels amx_kernels();
Kernels paired_kernels();
AttentionKernels paired_attention_kernels();
MatMulKernels paired_bytes(gguf::TensorType type);
MatMulKernels paired_words(gguf::TensorType type);

// Only for NEON.
Kernels i8mm_kernels();

}  // namespace norma::cpu::NORMA_ISA
