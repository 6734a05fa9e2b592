#include "backends/cuda/trust/process.h"

#include <system_error>

#include "base/error.h"
#include "base/os/process.h"
#include "base/os/signals.h"

namespace norma::cuda {
namespace {

using Outcome = Verdict::Outcome;

Verdict follow(os::Child& child, Patience patience) {
  std::string trial;
  while (const auto line = child.next_line(trial.empty() ? patience.to_start : patience.for_a_trial)) {
    if (const std::optional<Verdict> verdict = Verdict::from_line(*line)) return *verdict;
    if (line->starts_with(gpu::trial_prefix)) trial = line->substr(gpu::trial_prefix.size());
  }
  if (!child.has_ended()) {
    if (trial.empty()) return {Outcome::Undecided, "the driver did not answer"};
    return {Outcome::Failed, fmt::format("{}: a kernel did not end", trial)};
  }
  if (!trial.empty() && os::is_crash(child.signal()))
    return {Outcome::Failed, fmt::format("{}: the check crashed with signal {}", trial, child.signal())};
  return {Outcome::Undecided, child.signal() == 0 ? "its process ended early"
                                                  : fmt::format("its process got signal {}", child.signal())};
}

}  // namespace

Verdict verdict_of(std::string_view program, Patience patience, int gpu) {
  try {
    // The GPU's memory is free again once it has ended.
    os::Child child(fmt::format("norma-gpu-check-{}", gpu), program);
    return follow(child, patience);
  } catch (const std::system_error& error) {
    return {Outcome::Undecided, fmt::format("its process could not start: {}", error.code().message())};
  }
}

}  // namespace norma::cuda
