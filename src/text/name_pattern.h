#pragma once

#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace norma::text {

/// A user's regular expression, for choosing among names.
class NamePattern {
 public:
  enum class Case { Matters, Ignored };

  /// An Error if it is not one.
  explicit NamePattern(std::string_view pattern, Case letters = Case::Matters);

  bool is_in(std::string_view name) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace norma::text
