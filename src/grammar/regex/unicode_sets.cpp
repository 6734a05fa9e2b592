#include "grammar/regex/unicode_sets.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <cctype>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "text/utf8.h"

namespace norma::grammar {
namespace {

/// As PCRE2 names it. Case and separators do not count, so there is a limited number of valid names.
std::string property_name(std::string_view given) {
  static const std::map<std::string_view, std::string_view> long_names = {
      {"letter", "l"},    {"uppercaseletter", "lu"}, {"lowercaseletter", "ll"}, {"mark", "m"},
      {"number", "n"},    {"decimalnumber", "nd"},   {"punctuation", "p"},      {"symbol", "s"},
      {"separator", "z"}, {"control", "cc"}};
  std::string name;
  for (const unsigned char byte : given) {
    if (std::isalnum(byte) || byte == '=') name += static_cast<char>(std::tolower(byte));
  }
  if (name.starts_with("gc=") || name.starts_with("generalcategory=")) name.erase(0, name.find('=') + 1);
  const auto found = long_names.find(name);
  return found == long_names.end() ? name : std::string(found->second);
}

/// PCRE2 has the tables but does not list them, so this finds the runs in a text of all characters.
CharSet characters_matching(const pcre2_code& run) {
  std::string all;
  for (const CharSet characters = CharSet::all(); const Range range : characters.ranges()) {
    for (char32_t c = range.first; c <= range.last; ++c) text::append_utf8(all, c);
  }
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  const auto code_at = [&](size_t at) {
    return at == all.size() ? text::last_character + 1
                            : text::first_character(std::string_view(all).substr(at)).code;
  };
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<Range> ranges;
  for (size_t at = 0; pcre2_match(&run, reinterpret_cast<PCRE2_SPTR>(all.data()), all.size(), at,
                                  PCRE2_NO_UTF_CHECK, match.get(), nullptr) > 0;
       at = bounds[1]) {
    ranges.push_back({code_at(bounds[0]), code_at(bounds[1]) - 1});
  }
  return CharSet(std::move(ranges));
}

/// Each letter with its upper case.
const std::vector<std::pair<char32_t, char32_t>>& case_pairs() {
  static const auto pairs = [] {
    constexpr int32_t last_cased = 0x1FFFF;
    std::vector<std::pair<char32_t, char32_t>> all;
    for (int32_t c = 0; c <= last_cased; ++c) {
      const int32_t upper = utf8proc_toupper(c);
      if (upper != c && (c < 0x80) == (upper < 0x80)) all.emplace_back(c, upper);
    }
    return all;
  }();
  return pairs;
}

}  // namespace

std::optional<CharSet> unicode_property(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, CharSet> known;
  const std::string pattern = "\\p{" + property_name(name) + "}++";
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(pattern); found != known.end()) return found->second;
  int error = 0;
  PCRE2_SIZE error_at = 0;
  const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> run(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_UTF, &error,
                    &error_at, nullptr),
      pcre2_code_free);
  if (!run) return std::nullopt;
  return known[pattern] = characters_matching(*run);
}

CharSet in_any_case(const CharSet& set) {
  std::vector<Range> added;
  for (const auto& [letter, upper] : case_pairs()) {
    if (set.contains(letter)) added.push_back({upper, upper});
  }
  const CharSet with_upper = set | CharSet(std::exchange(added, {}));
  for (const auto& [letter, upper] : case_pairs()) {
    if (with_upper.contains(upper)) added.push_back({letter, letter});
  }
  return with_upper | CharSet(std::move(added));
}

}  // namespace norma::grammar
