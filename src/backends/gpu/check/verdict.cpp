#include "backends/gpu/check/verdict.h"

#include <fmt/core.h>

#include "base/named.h"
#include "base/printable.h"

namespace norma::gpu {
namespace {

using Outcome = Verdict::Outcome;

constexpr Named<Outcome> outcome_prefixes[] = {
    {"passed", Outcome::Passed}, {"failed: ", Outcome::Failed}, {"undecided: ", Outcome::Undecided}};

std::string_view prefix_of(Outcome outcome) { return name_in(outcome_prefixes, outcome); }

}  // namespace

std::string Verdict::to_line() const {
  constexpr size_t longest_reason = 400;
  return fmt::format("{}{}\n", prefix_of(outcome), printable(reason, longest_reason));
}

std::optional<Verdict> Verdict::from_line(std::string_view line) {
  if (line == prefix_of(Outcome::Passed)) return Verdict{Outcome::Passed};
  for (const Outcome outcome : {Outcome::Failed, Outcome::Undecided}) {
    if (line.starts_with(prefix_of(outcome)))
      return Verdict{outcome, std::string(line.substr(prefix_of(outcome).size()))};
  }
  return std::nullopt;
}

}  // namespace norma::gpu
