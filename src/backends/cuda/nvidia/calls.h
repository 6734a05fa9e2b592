#pragma once

// The calls to CUDA that need no kernel. They are apart from runtime.cu since nvcc cannot compile fmt 9.

#include <cuda_runtime_api.h>

namespace norma::cuda {

/// Unless the call succeeded, throws an OutOfMemory, a CaptureInterrupted, or else a plain Error.
void check(cudaError_t status, const char* action);

/// It is an Error if the GPU lacks the instructions that the kernels need.
cudaDeviceProp properties_of(int gpu);

bool may_overlap_launches();

}  // namespace norma::cuda
