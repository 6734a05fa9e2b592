// Stands in for runtime.cu in a build without the toolkit.

#include "backends/cuda/runtime.h"

namespace norma::cuda {

std::shared_ptr<Runtime> open_runtime() {
  throw NotBuilt("this build has no CUDA; configure it with -DNORMA_CUDA=ON");
}

}  // namespace norma::cuda
