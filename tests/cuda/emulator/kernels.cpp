#define NORMA_INTRINSICS_HEADER "cuda/emulator/intrinsics.h"

#include "backends/cuda/kernels/all.h"
#include "cuda/emulator/emulator.h"

namespace norma::cuda::emulator {

void run_kernel(const Kernel& kernel) {
  std::visit([](const auto& arguments) { run(arguments); }, kernel);
}

}  // namespace norma::cuda::emulator
