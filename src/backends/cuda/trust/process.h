#pragma once

// After a kernel's fault CUDA is useless until its process ends, to norma and to its host alike, and nothing
// else stops a kernel. A forked child cannot use CUDA if its parent has. So the self-check is a program.

#include <chrono>
#include <string_view>

#include "backends/gpu/check/verdict.h"

namespace norma::cuda {

using gpu::Verdict;

/// The bytes of norma-gpu-check, which has this build's kernels. The library carries them, so there is no
/// file to install or to find.
std::string_view check_program();

struct Patience {
  std::chrono::milliseconds to_start = std::chrono::minutes(10);  // The driver may be compiling the kernels.
  std::chrono::milliseconds for_a_trial = std::chrono::seconds(20);
};

/// Runs such a program, and returns when its process has ended. A crash or a hang in a trial is a failure.
Verdict verdict_of(std::string_view program, Patience patience = {}, int gpu = 0);

}  // namespace norma::cuda
