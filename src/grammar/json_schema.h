#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "grammar/builder.h"

namespace norma::grammar {

enum class Spacing {
  flexible,  ///< Compact, spaced or indented, as the model likes, but never endless.
  spaced,    ///< One space after each comma and colon.
  compact,
};

struct JsonOptions {
  Spacing spacing = Spacing::flexible;
  /// Reads a schema that has `properties` and no `additionalProperties` as an object with no others.
  bool only_listed_properties = false;
  /// Where `$ref` points into, if the schema is a part of a larger one.
  const nlohmann::ordered_json* document = nullptr;
  /// If not empty, strings stand unescaped between two of this markup, and keys have no quotes (Gemma 4).
  std::string quote = {};
  /// If not empty, a value that is itself a string has no quotes or escapes, and does not hold this text
  /// (arguments between XML tags).
  std::string bare_string_end = {};
};

/// An Error if the text is not JSON, or is too deep or wide.
nlohmann::ordered_json parse_schema(std::string_view text);

/// A JSON value that is valid under `schema`, with no space around it. Properties come in the schema's order.
/// A keyword that cannot be enforced is refused by name.
Symbol json_value(Builder& builder, const nlohmann::ordered_json& schema, const JsonOptions& options = {});

/// The same from a schema's text.
Symbol json_value_from_text(Builder& builder, std::string_view schema, const JsonOptions& options = {});

}  // namespace norma::grammar
