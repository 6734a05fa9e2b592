#pragma once

#include <optional>

#include "jinja/value.h"

// Values as text, spelled as Python spells them.
namespace norma::jinja {

/// Python's `str`, in which an undefined value is empty.
Text to_text(const Value& value);
void append_text(Text& out, const Value& value);

/// Python's `repr`.
Text to_repr(const Value& value);

/// The arguments of `json.dumps`, with Hugging Face's defaults.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
  bool sort_keys = false;
};

Text to_json(const Value& value, const JsonStyle& style = {});

/// `pattern % arguments`.
Text format_with_percent(const Text& pattern, const Value& arguments, Budget& budget);

/// `pattern.format(arguments...)`.
Text format_with_braces(const Text& pattern, const Call& call);

}  // namespace norma::jinja
