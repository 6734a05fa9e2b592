#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"
#include "grammar/grammar.h"
#include "text/sampler.h"

namespace norma::cli {

/// The flags that say how tokens are chosen.
class SamplingFlags {
 public:
  explicit SamplingFlags(Flags& flags);

  /// With a fresh random seed each time, unless one was given.
  text::SamplingOptions options() const;

  /// The JSON Schema that was given, or nothing.
  const std::string& schema() const { return schema_; }

  /// From the grammar, the schema or the regular expression, whichever was given.
  std::optional<grammar::Grammar> grammar(const text::Tokenizer& tokenizer) const;

 private:
  void add_penalties(Flags& flags);
  void add_constraints(Flags& flags);

  text::SamplingOptions options_;
  int64_t seed_ = -1;
  bool has_own_breakers_ = false;
  std::string gbnf_;
  std::string schema_;
  std::string regex_;
};

}  // namespace norma::cli
