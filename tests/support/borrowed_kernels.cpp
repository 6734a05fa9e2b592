// Takes the place of an instruction set that a sanitized build does not compile.

#include "backends/cpu/kernels.h"

namespace norma::cpu {

namespace NORMA_LENDER {
Kernels kernels();
}

namespace NORMA_ISA {
Kernels kernels() {
  Kernels borrowed = NORMA_LENDER::kernels();
  borrowed.name = NORMA_ISA_NAME;
  return borrowed;
}

Kernels paired_kernels() {
  Kernels borrowed = kernels();
  borrowed.name = NORMA_ISA_NAME "_zen";
  return borrowed;
}
}  // namespace NORMA_ISA

}  // namespace norma::cpu
