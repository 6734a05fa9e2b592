// norma-gpu-check, the program in which the library runs the self-check. It exits with 0 if the GPU passes.
// That is the first, unless the name by which it is run ends in a dash and another number.

// It is run from memory, where it cannot find the copy of fmt that a wheel brings, so it has its own.
#ifndef FMT_HEADER_ONLY
#define FMT_HEADER_ONLY
#endif

#include <fmt/format.h>

#include <cstdio>

#include "backends/cuda/check/check.h"
#include "base/number.h"
#include "base/os/process.h"

namespace norma::cuda {
namespace {

[[gnu::used]] std::string (*const keep_for_other_files)(fmt::string_view, fmt::format_args) = fmt::vformat;

void say(const std::string& line) {
  std::fputs(line.c_str(), stdout);
  std::fflush(stdout);
}

Verdict check_gpu(int gpu) {
  try {
    return check(open_runtime(gpu), trials(),
                 [](const Trial& trial) { say(fmt::format("{}{}\n", trial_prefix, trial.name)); });
  } catch (const std::exception& error) {  // The GPU is busy, say, or the host has no memory.
    return {Verdict::Outcome::Undecided, error.what()};
  }
}

}  // namespace
}  // namespace norma::cuda

int main(int count, char** words) {
  norma::os::end_with_parent();  // Or a kernel that never ends would outlive whoever waits for it.
  const std::string_view name = count > 0 ? words[0] : "";
  const int gpu = norma::number_in<int>(name.substr(name.rfind('-') + 1)).value_or(0);
  const norma::cuda::Verdict verdict = norma::cuda::check_gpu(gpu);
  norma::cuda::say(verdict.to_line());
  return verdict.outcome == norma::cuda::Verdict::Outcome::Passed ? 0 : 1;
}
