#include "cpu/plans.h"

// clang-format off
namespace norma::cpu::emulated_avx512 { Kernels kernels(); Kernels paired_kernels(); Kernels amx_kernels(); }
namespace norma::cpu::emulated_avx_vnni { Kernels kernels(); }
// clang-format on

namespace norma::testing {

std::vector<cpu::Kernels> kernels_under_test() {
  std::vector<cpu::Kernels> all = cpu::usable_kernels();
#if defined(__x86_64__)
  if (__builtin_cpu_supports("x86-64-v3")) {
    all.push_back(cpu::emulated_avx512::kernels());
    all.push_back(cpu::emulated_avx_vnni::kernels());
  }
#endif
  return all;
}

std::vector<cpu::Kernels> product_kernels_under_test() {
  std::vector<cpu::Kernels> all = kernels_under_test();
#if defined(__x86_64__)
  if (__builtin_cpu_supports("x86-64-v3")) {
    all.push_back(cpu::emulated_avx512::paired_kernels());
    all.push_back(cpu::emulated_avx512::amx_kernels());
  }
#endif
  return all;
}

}  // namespace norma::testing
