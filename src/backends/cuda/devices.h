#pragma once

#include <cstdint>
#include <string>

namespace norma::cuda {

struct Device {
  std::string name;
  int multiprocessors;
  int shared_bytes;  // The most that a block can have.
  uint64_t memory;
  uint64_t free_memory;
};

/// The first GPU that CUDA shows. If there is none to use, an Error says why.
Device first_device();

}  // namespace norma::cuda
