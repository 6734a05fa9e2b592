#pragma once

// The GPUs that the engine finds in this program.

#include <gtest/gtest.h>

#include <set>

#include "cuda/emulator/emulator.h"

namespace norma::testing {

struct EmulatedGpu {
  cuda::DeviceInfo device = cuda::emulator::small_h100();  // With no multiprocessors, it cannot be opened.
  std::vector<cuda::DeviceInfo> others = {};
  std::string driver = "580";
  std::string check_program = "#!/bin/sh\necho passed";
  uint64_t taken_unseen = 0;  // As if by another process, once the free memory has been counted.
  uint64_t reserved_at_first_product = 0;
  std::set<int> opened = {};
};

inline EmulatedGpu emulated_gpu;

}  // namespace norma::testing
