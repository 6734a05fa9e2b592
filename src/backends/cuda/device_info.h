#pragma once

#include <cstdint>
#include <string>

#include "backends/gpu/check/verdict.h"
#include "plan/backend.h"

namespace norma::cuda {

using namespace gpu;

struct DeviceInfo {
  std::string name;
  int multiprocessors;
  int shared_bytes;  // The most that a block can have.
  uint64_t memory;
  uint64_t free_memory;
  double bandwidth = 0;  // Bytes a second, from its memory's clock and width.
  uint64_t grain = 1;    // An allocation of more than half this takes a multiple of it.
};

struct NotBuilt : Error {
  using Error::Error;
};

using plan::OutOfMemory;

/// How many GPUs CUDA shows. If there is none, an Error says why.
int count_gpus();

/// Of one of them, or an Error if it cannot be used. It makes no context, so another process can still have
/// all of the GPU.
Identity identity_of(int gpu);

}  // namespace norma::cuda
