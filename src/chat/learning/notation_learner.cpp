#include "chat/learning/notation_learner.h"

#include <fmt/format.h>

#include <algorithm>

#include "chat/learning/samples.h"

namespace norma::chat {
namespace {

using namespace sample;

/// The first place where `pattern` matches.
std::optional<std::string_view> search(Pattern pattern, std::string_view call) {
  for (size_t at = 0; at < call.size(); ++at) {
    if (const Match match = match_start(pattern, call.substr(at)); match.matched())
      return call.substr(at, match.size);
  }
  return std::nullopt;
}

/// Both arguments in `brackets`, with `key_quote` around their keys and `quote` around their values.
std::optional<std::string_view> search_pair(std::string_view call, std::string_view brackets, char equals,
                                            std::string_view key_quote, std::string_view quote) {
  const auto argument = [&](std::string_view key, std::string_view value) {
    return fmt::format("~{0}{1}{0}~{2}~{3}{4}{3}~", key_quote, key, equals, pattern_for(quote), value);
  };
  return search(fmt::format("{}{},{}{}", brackets[0], argument(sample_key, sample_value),
                            argument(sample_other_key, sample_other_value), brackets[1]),
                call);
}

std::optional<FoundArguments> as_json(std::string_view call) {
  std::optional<std::string_view> text = search_pair(call, "{}", ':', "\"", "\"");
  if (text) return FoundArguments{JsonArguments{}, *text};
  // The object may be quoted as a JSON string, which the parser also reads.
  text = search_pair(call, "{}", ':', "\\\"", "\\\"");
  if (!text || !before(call, *text).ends_with('"') || !after(call, *text).starts_with('"'))
    return std::nullopt;
  return FoundArguments{JsonArguments{}, call.substr(before(call, *text).size() - 1, text->size() + 2)};
}

std::optional<FoundArguments> as_quoted(std::string_view call, std::deque<std::string>& store) {
  const std::string_view quote = trim_left(after_word(between(call, sample_key, sample_value), ":"));
  const auto text = quote.empty() ? std::nullopt : search_pair(call, "{}", ':', "", quote);
  if (!text) return std::nullopt;
  return FoundArguments{QuotedArguments{store.emplace_back(quote)}, *text};
}

std::optional<FoundArguments> as_python(std::string_view call, const WriteCalls& write) {
  for (const std::string_view quote : {"'", "\""}) {
    const auto text = search_pair(call, "()", '=', "", quote);
    if (!text) continue;
    const std::string quoting = write(1, fmt::format(R"({{"{}": "\"{}"}})", sample_key, sample_value));
    return FoundArguments{PythonArguments{has(quoting, fmt::format("\"\"{}", sample_value))}, *text};
  }
  return std::nullopt;
}

std::optional<FoundArguments> as_elements(std::string_view call, const WriteCalls& write,
                                          std::deque<std::string>& store) {
  const std::string_view mark = between(call, sample_value, fmt::format("</{}>", sample_key));
  const auto element = [&](std::string_view name, std::string_view content) {
    return fmt::format("{0}<{1}>{2}{0}</{1}>", mark, name, content);
  };
  const std::string start = fmt::format("{}{}{}</", element(sample_key, sample_value),
                                        element(sample_other_key, sample_other_value), mark);
  const std::string_view outer = between(call, start, ">");
  if (trim_left(mark).empty() || outer.empty()) return std::nullopt;
  const std::string list = write(1, fmt::format(R"({{"{}": ["{}"]}})", sample_list_key, sample_value));
  const std::string_view item = between(list, fmt::format("<{}>{}<", sample_list_key, mark), ">");
  if (!has(list, element(sample_list_key, element(item, sample_value)))) return std::nullopt;
  return FoundArguments{
      ElementArguments{store.emplace_back(mark), store.emplace_back(item), store.emplace_back(outer)},
      call.substr(call.find(start), start.size() + outer.size() + 1)};
}

/// What lies between a key and its value. Where it differs for a number, it states the value's type.
std::string pattern_after_key(std::string_view call, const WriteCalls& write) {
  const std::string_view of_string = between(call, sample_key, sample_value);
  const std::string numeric = write(1, fmt::format(R"({{"{}": {}}})", sample_number_key, sample_number));
  const std::string_view of_number = between(numeric, sample_number_key, sample_number);
  size_t start = std::ranges::mismatch(of_string, of_number).in1 - of_string.begin();
  if (start == of_string.size() || !is_word_byte(of_string[start])) return pattern_for(of_string);
  while (start > 0 && is_word_byte(of_string[start - 1])) --start;
  size_t end = start;
  while (end < of_string.size() && is_word_byte(of_string[end])) ++end;
  const bool is_flag = of_string.substr(start, end - start) == "true";
  return pattern_for(of_string.substr(0, start)) + (is_flag ? "$S" : "$I") +
         pattern_for(of_string.substr(end));
}

std::optional<FoundArguments> as_tags(std::string_view call, const WriteCalls& write, const Markup& markup,
                                      std::deque<std::string>& store) {
  const std::string_view between_arguments = between(call, sample_value, sample_other_key);
  const std::string_view after_arguments = after_word(call, sample_other_value);
  std::string_view value_end = markup.common_start(between_arguments, after_arguments);
  // `value_end` has taken any start that a key's opening shares with the end of the call.
  const std::string_view key_open = after(between_arguments, value_end);
  if (value_end.empty() ||
      (!trim_left(key_open).empty() && !markup.ends_with(before_word(call, sample_key), key_open)))
    return std::nullopt;
  const std::string_view head = markup.without_end(before_word(call, sample_key), key_open);
  const std::string_view text =
      after(through(call, after_arguments.substr(0, value_end.size())), trim_right(head));

  std::string key = "~" + pattern_for(key_open) + "$K" + pattern_after_key(call, write);
  const bool on_own_lines = key.ends_with('\n') && value_end.starts_with('\n');
  if (on_own_lines) {
    key.pop_back();
    value_end.remove_prefix(1);
  }
  return FoundArguments{TaggedArguments{.key = store.emplace_back(key),
                                        .value_end = store.emplace_back(value_end),
                                        .values_on_own_lines = on_own_lines},
                        text};
}

}  // namespace

std::optional<FoundArguments> learn_notation(std::string_view call, const WriteCalls& write,
                                             const Markup& markup, std::deque<std::string>& store) {
  if (auto found = as_json(call)) return found;
  if (auto found = as_python(call, write)) return found;
  if (auto found = as_quoted(call, store)) return found;
  if (auto found = as_elements(call, write, store)) return found;
  return as_tags(call, write, markup, store);
}

}  // namespace norma::chat
