#pragma once

#include <optional>
#include <set>
#include <string>

#include "cli/flags.h"
#include "gguf/metadata.h"
#include "norma/generation.h"

namespace norma::cli {

/// The flags that say how tokens are chosen.
class SamplingFlags {
 public:
  explicit SamplingFlags(Flags& flags);

  /// Takes the file's `general.sampling` keys for flags that were not given. Returns a line that lists them,
  /// or is empty.
  std::string adopt_recommended(const gguf::Metadata& metadata);

  /// With no seed unless one was given.
  SamplingOptions options() const;

  /// The grammar, the schema or the regular expression, whichever was given.
  const std::optional<Constraint>& constraint() const { return constraint_; }

 private:
  void add_penalties(Flags& flags);
  void add_constraints(Flags& flags);

  /// The flag that was added last takes the place of this key.
  void override_key(Flags& flags, std::string_view key);

  SamplingOptions options_;
  std::set<std::string_view> overridden_keys_;
  int64_t seed_ = -1;
  bool has_own_breakers_ = false;
  std::optional<Constraint> constraint_;
};

}  // namespace norma::cli
