#include "grammar/regex_syntax.h"

#include <utf8proc.h>

#include <array>
#include <cctype>
#include <map>
#include <optional>

#include "base/printable.h"
#include "grammar/scanner.h"
#include "text/utf8.h"

namespace norma::grammar {
namespace {

/// Unicode's general categories, by their names of one and two letters.
const std::map<std::string, CharSet, std::less<>>& general_categories() {
  static const auto categories = [] {
    std::map<std::string, CharSet, std::less<>> sets;
    std::map<std::string, std::vector<Range>> ranges;
    for (int32_t first = 0, next = 0; first <= static_cast<int32_t>(text::kLastCharacter); first = next) {
      const utf8proc_category_t category = utf8proc_category(first);
      while (next <= static_cast<int32_t>(text::kLastCharacter) && utf8proc_category(next) == category)
        ++next;
      const std::string name = utf8proc_category_string(first);
      for (const std::string& key : {name, name.substr(0, 1)})
        ranges[key].push_back({static_cast<char32_t>(first), static_cast<char32_t>(next - 1)});
    }
    for (auto& [name, list] : ranges) sets.emplace(name, CharSet(std::move(list)));
    return sets;
  }();
  return categories;
}

CharSet line_breaks() { return {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}; }

CharSet white_space() {
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern)
      : in_(pattern, fmt::format("pattern '{}'", printable(pattern))) {}

  RegexNode parse() {
    RegexNode whole = parse_choice(0);
    if (!in_.at_end()) in_.fail_here("')' closes nothing");
    return whole;
  }

 private:
  RegexNode parse_choice(int depth) {
    in_.check_depth(depth);
    RegexNode choice{RegexNode::Choice()};
    do {
      RegexNode& sequence = choice.parts.emplace_back();
      while (!in_.at_end() && in_.peek() != '|' && in_.peek() != ')')
        sequence.parts.push_back(parse_term(depth));
    } while (in_.take("|"));
    return choice;
  }

  RegexNode parse_term(int depth) {
    if (take_repetition()) in_.fail_here("there is nothing to repeat");
    RegexNode atom = parse_atom(depth);
    const std::optional<Bounds> times = take_repetition();
    if (!times) return atom;
    in_.take("?");  // A lazy repetition matches the same texts.
    RegexNode repeated{*times};
    repeated.parts.push_back(std::move(atom));
    return repeated;
  }

  /// A brace that begins no repetition stands for itself.
  std::optional<Bounds> take_repetition() {
    if (in_.peek() != '{') return in_.take_repetition_sign();
    const std::string_view start = in_.rest();
    in_.take("{");
    const std::optional<uint32_t> min = in_.take_number();
    const std::optional<uint32_t> max = in_.take(",") ? in_.take_number() : min;
    if ((min || max) && in_.take("}")) return in_.checked({min.value_or(0), max.value_or(kUnbounded)});
    in_.go_back_to(start);
    return std::nullopt;
  }

  RegexNode parse_atom(int depth) {
    if (in_.take("^") || in_.take("\\A")) return {RegexNode::Start()};
    if (in_.take("$") || in_.take("\\Z") || in_.take("\\z")) return {RegexNode::End()};
    if (in_.take("\\b") || in_.take("\\B")) in_.fail_here("word boundaries are not supported");
    if (in_.take(".")) return {~line_breaks()};
    if (in_.take("[")) return {parse_class()};
    if (in_.take("(")) return parse_group(depth + 1);
    std::optional<CharSet> set = take_class_escape();
    return {set ? *std::move(set) : CharSet(parse_character())};
  }

  RegexNode parse_group(int depth) {
    RegexNode group;
    if (in_.take("?=")) {
      group.kind = RegexNode::Lookahead{.is_negative = false};
    } else if (in_.take("?!")) {
      group.kind = RegexNode::Lookahead{.is_negative = true};
    } else if (in_.take("?<=") || in_.take("?<!")) {
      in_.fail_here("lookbehind is not supported");
    } else if (in_.take("?<") || in_.take("?P<")) {
      in_.take_while([](char c) { return c != '>'; });
      in_.expect(">");
    } else if (!in_.take("?:") && in_.take("?")) {
      in_.fail_here("flags and special groups are not supported");
    }
    group.parts.push_back(parse_choice(depth));
    in_.expect(")");
    return group;
  }

  CharSet parse_class() {
    const bool is_negated = in_.take("^");
    CharSet escapes;
    std::vector<Range> ranges;
    while (!in_.take("]")) {
      if (const std::optional<CharSet> set = take_class_escape()) {
        escapes = escapes | *set;
        continue;
      }
      const char32_t first = parse_character();
      const bool is_range = !in_.starts_with("-]") && in_.take("-");
      ranges.push_back({first, is_range ? parse_character() : first});
      if (ranges.back().last < first) in_.fail_here("the range runs backwards");
    }
    const CharSet listed = escapes | CharSet(std::move(ranges));
    return is_negated ? ~listed : listed;
  }

  std::optional<CharSet> take_class_escape() {
    if (in_.peek() != '\\' || in_.rest().size() < 2) return std::nullopt;
    const unsigned char letter = in_.rest()[1];
    if (std::string_view("dwsp").find(static_cast<char>(std::tolower(letter))) == std::string_view::npos)
      return std::nullopt;
    in_.take(in_.rest().substr(0, 2));
    const CharSet set = parse_class_named(std::tolower(letter));
    return std::isupper(letter) ? ~set : set;
  }

  CharSet parse_class_named(int letter) {
    if (letter == 'd') return {{'0', '9'}};
    if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (letter == 's') return white_space();
    in_.expect("{");
    const std::string_view name = in_.take_while([](char c) { return c != '}'; });
    in_.expect("}");
    const auto category = general_categories().find(name);
    if (category == general_categories().end())
      in_.fail_here(fmt::format("the Unicode property '{}' is not supported", printable(name)));
    return category->second;
  }

  char32_t parse_character() {
    if (!in_.take("\\")) return in_.next_character();
    const char32_t c = in_.next_character();
    if (c > 0x7F || !std::isalnum(static_cast<int>(c))) return c;
    if (const size_t at = std::string_view("btnvfr").find(static_cast<char>(c)); at != std::string_view::npos)
      return '\b' + at;
    if (c == '0') return 0;
    if (c == 'x') return in_.next_hex(2);
    if (c == 'u') return parse_unicode_escape();
    const bool is_reference = c == 'k' || std::isdigit(static_cast<int>(c));
    in_.fail_here(is_reference ? "back-references are not supported" : "unknown escape");
  }

  char32_t parse_unicode_escape() {
    if (in_.take("{")) {
      const char32_t code = in_.next_hex(in_.rest().find('}'));
      in_.expect("}");
      return code;
    }
    const char32_t unit = in_.next_hex(4);
    const std::string_view after = in_.rest();
    if (unit >> 10 == 0xD800 >> 10 && in_.take("\\u")) {
      if (const char32_t low = in_.next_hex(4); low >> 10 == 0xDC00 >> 10)
        return 0x10000 + ((unit & 0x3FF) << 10 | (low & 0x3FF));
    }
    in_.go_back_to(after);
    return unit;
  }

  Scanner in_;
};

}  // namespace

RegexNode parse_regex(std::string_view pattern) { return RegexParser(pattern).parse(); }

}  // namespace norma::grammar
