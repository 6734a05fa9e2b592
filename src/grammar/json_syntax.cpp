#include "grammar/json_syntax.h"

#include "base/error.h"
#include "grammar/regex.h"

namespace norma::grammar {
namespace {

// Each character of one is escaped by the letter at its place in the other.
constexpr std::string_view kEscapedCharacters = "\"\\\b\f\n\r\t";
constexpr std::string_view kEscapeLetters = "\"\\bfnrt";

}  // namespace

JsonSyntax::JsonSyntax(Builder& builder, const JsonOptions& options)
    : builder_(builder), quote_(options.quote) {
  if (options.spacing == Spacing::flexible) {
    gap_ = regex(builder, R"( ?|\n[ \t]{0,64})");
    comma_ = builder.sequence({builder.literal(","), gap_});
    colon_ = regex(builder, ": ?");
  } else {
    gap_ = builder.literal("");
    comma_ = builder.literal(options.spacing == Spacing::spaced ? ", " : ",");
    colon_ = builder.literal(options.spacing == Spacing::spaced ? ": " : ":");
  }
}

Symbol JsonSyntax::enclose(std::string_view open, Symbol elements, std::string_view close) {
  return builder_.sequence({builder_.literal(open), elements, gap_, builder_.literal(close)});
}

Symbol JsonSyntax::unescaped(const Automaton& content, Bounds length) {
  return builder_.network(
      content.to_network([&](const CharSet& set) { return builder_.character(set); }, length));
}

Symbol JsonSyntax::bare(const Automaton& content, Bounds length, std::string_view end) {
  return unescaped(content & ~Automaton::containing(end), length);
}

Symbol JsonSyntax::string(const Automaton& content, Bounds length) {
  if (!quote_.empty()) {
    const Symbol quote = builder_.markup(quote_);
    return builder_.sequence({quote, bare(content, length, quote_), quote});
  }
  const Symbol quote = builder_.literal("\"");
  const auto spell = [&](const CharSet& set) { return escaped_character(set); };
  return builder_.sequence({quote, builder_.network(content.to_network(spell, length)), quote});
}

Symbol JsonSyntax::string(std::string_view content) {
  if (!quote_.empty()) return string(Automaton::one_of({content}));
  std::string text = "\"";
  for (const char c : content) {
    if (const size_t at = kEscapedCharacters.find(c); at != std::string_view::npos) {
      text += {'\\', kEscapeLetters[at]};
    } else {
      text += static_cast<uint8_t>(c) < ' ' ? fmt::format("\\u{:04x}", int{c}) : std::string(1, c);
    }
  }
  return builder_.literal(text + '"');
}

Symbol JsonSyntax::key(const Automaton& content, Bounds length) {
  if (quote_.empty()) return string(content, length);
  return unescaped(content & regex_automaton(R"([^\s:,{}\[\]<\x00-\x1f]+)"), length);
}

Symbol JsonSyntax::key(std::string_view content) {
  return quote_.empty() ? string(content) : builder_.literal(content);
}

Symbol JsonSyntax::escaped_character(const CharSet& set) {
  if (const auto known = escaped_characters_.find(set); known != escaped_characters_.end())
    return known->second;
  // Where a pattern rules, printable ASCII has one spelling, so that more of the text is forced.
  const bool is_free = set == CharSet::all();
  ByteSet letters;
  letters['/'] = is_free;
  for (size_t i = 0; i < kEscapeLetters.size(); ++i)
    letters[kEscapeLetters[i]] = set.contains(kEscapedCharacters[i]);
  const Symbol escape =
      builder_.choice({builder_.byte(letters), unicode_escapes(is_free ? set : set & ~CharSet{{' ', '~'}})});
  return escaped_characters_[set] = builder_.choice({builder_.character(set & plain_characters()),
                                                     builder_.sequence({builder_.literal("\\"), escape})});
}

/// What follows the backslash. A surrogate comes only in a pair.
Symbol JsonSyntax::unicode_escapes(const CharSet& set) {
  std::vector<Symbol> options;
  for (const Range range : set.ranges()) {
    if (range.first <= 0xFFFF)
      options.push_back(code_units({range.first, std::min<char32_t>(range.last, 0xFFFF)}));
    if (range.last <= 0xFFFF) continue;
    const Range offsets{std::max<char32_t>(range.first, 0x10000) - 0x10000, range.last - 0x10000};
    for (const RangeRow& pair : digit_rows(offsets, 2, 10)) {
      options.push_back(builder_.sequence({code_units({0xD800 + pair[0].first, 0xD800 + pair[0].last}),
                                           builder_.literal("\\"),
                                           code_units({0xDC00 + pair[1].first, 0xDC00 + pair[1].last})}));
    }
  }
  return builder_.choice(options);
}

/// "u" and four digits.
Symbol JsonSyntax::code_units(Range range) {
  if (const auto known = code_units_.find(range); known != code_units_.end()) return known->second;
  std::vector<Symbol> options;
  for (const RangeRow& row : digit_rows(range, 4, 4)) {
    std::vector<Symbol> parts{builder_.literal("u")};
    for (const Range digits : row) {
      ByteSet bytes;
      for (char32_t digit = digits.first; digit <= digits.last; ++digit)
        bytes.set("0123456789abcdef"[digit]).set("0123456789ABCDEF"[digit]);
      parts.push_back(builder_.byte(bytes));
    }
    options.push_back(builder_.sequence(parts));
  }
  return code_units_[range] = builder_.choice(options);
}

Symbol JsonSyntax::number(const Automaton& content, Bounds length) {
  constexpr uint32_t kSpareDigits = 24;
  length.max = std::min(length.max, content.shortest().value_or(0) + kSpareDigits);
  return unescaped(content, length);
}

Symbol JsonSyntax::any_number() {
  // No number is too large for a double, which many parsers would refuse.
  constexpr std::string_view kPattern =
      R"(-?((0|[1-9]\d{0,24})(\.\d{1,24})?([eE](-\d{1,3}|\+?\d\d?))?|\d(\.\d{1,24})?[eE]\+?([0-2]\d\d|30[0-7])))";
  if (!any_number_) any_number_ = regex(builder_, kPattern);
  return *any_number_;
}

}  // namespace norma::grammar
