#include "text/name_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "base/printable.h"

namespace norma::text {

NamePattern::NamePattern(std::string_view pattern, Case letters) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_ = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                         letters == Case::Ignored ? PCRE2_CASELESS : 0, &error, &offset, nullptr),
           pcre2_code_free};
  if (!code_) fail("'{}' is not a regular expression", printable(pattern));
}

bool NamePattern::is_in(std::string_view name) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(name.data()), name.size(), 0, 0, match.get(),
                     nullptr) >= 0;
}

}  // namespace norma::text
