// Stands in for runtime.cu in a build without the toolkit.

#include "backends/cuda/devices.h"
#include "base/error.h"

namespace norma::cuda {

Device first_device() { fail("this build has no CUDA; configure it with -DNORMA_CUDA=ON"); }

}  // namespace norma::cuda
