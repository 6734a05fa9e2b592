#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/kernels.h"
#include "plan/plan.h"

namespace norma::cpu {

/// Where the matrices that a plan multiplies are kept.
struct Residency {
  struct Choice {
    plan::Matrix matrix;
    bool is_packed;  // At load. Otherwise it stays in the file, and is packed whenever it is used.
  };

  std::vector<Choice> choices;  // In order of use.
  uint64_t packed_bytes = 0;
  uint64_t file_bytes = 0;  // Of those that stay there.
};

/// Packs what saves most time. While the rest fits beside it, no token has to wait for the disk.
Residency choose_residency(const plan::Plan& plan, const Kernels& kernels, plan::WeightMemory memory);

}  // namespace norma::cpu
