#include "backends/cpu/kernels/table.h"

#include "backends/cpu/kernels/panel.h"

namespace norma::cpu::NORMA_ISA {

Kernels kernels() {
  return {NORMA_ISA_NAME,
          panel_outputs,
          memory_streams,
          row_kernels(),
          normalize,
          matmul_kernels,
          matmul_kernels_rounding_halves,
          finish,
          attention_kernels(),
          full_attention_kernels(),
          sparse_kernels(),
          compressed_kernels(),
          recurrent_kernels(),
          limit_kernels()};
}

}  // namespace norma::cpu::NORMA_ISA
