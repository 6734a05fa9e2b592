#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "grammar/automaton.h"
#include "grammar/builder.h"
#include "grammar/json_schema.h"

namespace norma::grammar {

/// How JSON is written: its spacing, quotes and escapes.
class JsonSyntax {
 public:
  JsonSyntax(Builder& builder, const JsonOptions& options);

  /// A string whose characters, once unescaped, match `content`.
  Symbol string(const Automaton& content, Bounds length = {});

  /// The usual spelling of one string.
  Symbol string(std::string_view content);

  /// Text with no quotes or escapes, in which `end` does not occur.
  Symbol bare(const Automaton& content, Bounds length, std::string_view end);

  Symbol key(const Automaton& content, Bounds length);
  Symbol key(std::string_view content);

  Symbol member(Symbol key, Symbol value) { return builder_.sequence({key, colon_, value}); }

  /// An item or a member, with what separates it from the bracket or from the one before.
  Symbol element(Symbol content, bool is_first) {
    return builder_.sequence({is_first ? gap_ : comma_, content});
  }

  Symbol array(Symbol elements) { return enclose("[", elements, "]"); }
  Symbol object(Symbol elements) { return enclose("{", elements, "}"); }

  /// A number of limited length that matches `content`.
  Symbol number(const Automaton& content, Bounds length);
  Symbol any_number();

 private:
  Symbol enclose(std::string_view open, Symbol elements, std::string_view close);
  Symbol unescaped(const Automaton& content, Bounds length);
  Symbol escaped_character(const CharSet& set);
  Symbol unicode_escapes(const CharSet& set);
  Symbol code_units(Range range);

  Builder& builder_;
  std::string quote_;
  Symbol gap_;
  Symbol comma_;
  Symbol colon_;
  std::optional<Symbol> any_number_;
  std::map<CharSet, Symbol> escaped_characters_;
  std::map<Range, Symbol> code_units_;
};

}  // namespace norma::grammar
