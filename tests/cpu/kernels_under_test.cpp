#include "cpu/plans.h"

namespace norma::testing {

std::vector<cpu::Kernels> kernels_under_test() { return cpu::usable_kernels(); }

}  // namespace norma::testing
