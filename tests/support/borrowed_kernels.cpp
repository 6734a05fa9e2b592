// Takes the place of an instruction set that a sanitized build does not compile.

#include "backends/cpu/kernels.h"

namespace norma::cpu {

namespace NORMA_LENDER {
Kernels kernels();
}

namespace NORMA_ISA {
Kernels borrowed_as(const char* name) {
  Kernels borrowed = NORMA_LENDER::kernels();
  borrowed.name = name;
  return borrowed;
}

Kernels kernels() { return borrowed_as(NORMA_ISA_NAME); }
Kernels paired_kernels() { return borrowed_as(NORMA_ISA_NAME "_zen"); }
Kernels amx_kernels() { return borrowed_as(NORMA_ISA_NAME "_amx"); }
Kernels i8mm_kernels() { return borrowed_as(NORMA_ISA_NAME "_i8mm"); }
}  // namespace NORMA_ISA

}  // namespace norma::cpu
