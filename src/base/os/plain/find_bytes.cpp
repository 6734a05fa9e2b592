#include <vector>

#include "base/os/c_library.h"

namespace norma::os {

/// By Knuth, Morris and Pratt.
size_t find_bytes(std::string_view text, std::string_view wanted) {
  if (wanted.size() <= 16 || wanted.size() > text.size()) return text.find(wanted);

  std::vector<size_t> borders(wanted.size());  // The longest prefix that also ends each longer prefix.
  const auto extended = [&](size_t matched, char next) {
    while (matched > 0 && wanted[matched] != next) matched = borders[matched - 1];
    return matched + (wanted[matched] == next ? 1 : 0);
  };
  for (size_t i = 1; i < wanted.size(); ++i) borders[i] = extended(borders[i - 1], wanted[i]);
  for (size_t i = 0, matched = 0; i < text.size(); ++i) {
    matched = extended(matched, text[i]);
    if (matched == wanted.size()) return i + 1 - matched;
  }
  return text.npos;
}

}  // namespace norma::os
