#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace norma::gpu {

/// All that a self-check's verdict depends on, but for norma's build.
struct Identity {
  std::string name;
  std::string details;  // Which card and driver it is, and how kernels are launched.
};

struct Verdict {
  /// Undecided is for a condition that may pass, such as a lack of memory.
  enum class Outcome { Passed, Failed, Undecided };

  Outcome outcome;
  std::string reason = {};

  /// With its line break.
  std::string to_line() const;

  /// Takes it without. Nothing if the line is not a verdict.
  static std::optional<Verdict> from_line(std::string_view line);

  bool operator==(const Verdict&) const = default;
};

/// The check's program prints this and the name of each trial as it starts, and at last its verdict.
constexpr std::string_view trial_prefix = "trying: ";

}  // namespace norma::gpu
