// Stands in for runtime.cu in a build without the toolkit.

#include "backends/cuda/runtime.h"
#include "base/error.h"

namespace norma::cuda {

std::shared_ptr<Runtime> open_runtime() { fail("this build has no CUDA; configure it with -DNORMA_CUDA=ON"); }

}  // namespace norma::cuda
