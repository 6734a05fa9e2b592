#include "base/suggestion.h"

#include <algorithm>
#include <vector>

namespace norma {
namespace {

/// The fewest letters to add, drop, change, or swap with the next.
size_t slips_between(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = slips[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least =
          std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1, slips[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, slips[i - 2][j - 2] + 1);
    }
  }
  return slips[a.size()][b.size()];
}

std::string_view without_dashes(std::string_view word) {
  return word.substr(std::min(word.find_first_not_of('-'), word.size()));
}

}  // namespace

std::string suggestion(std::string_view word, std::span<const std::string> known) {
  constexpr size_t longest_word = 64;
  word = without_dashes(word);
  if (word.size() > longest_word) return "";
  std::string found;
  size_t least = word.size() / 3 + 1;
  for (const std::string& each : known) {
    const std::string_view name = without_dashes(each);
    const bool is_cut_short = word.size() >= 3 && name.size() > word.size() && name.starts_with(word);
    if (const size_t slips = is_cut_short ? 1 : slips_between(word, name); slips < least) {
      least = slips;
      found = "; did you mean '" + each + "'?";
    }
  }
  return found;
}

}  // namespace norma
