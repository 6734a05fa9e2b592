#include "backends/cuda/nvidia/failure.h"

#include "base/error.h"

namespace norma::cuda {

void fail_to(const char* action, const char* reason) { fail("CUDA could not {}: {}", action, reason); }

}  // namespace norma::cuda
