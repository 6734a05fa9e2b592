#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::grammar {

/// Assembles a grammar from parts. gbnf(), regex() and json_value() add larger ones. A grammar may be
/// ambiguous and recursive, but not left-recursive.
///
///     Builder b(tokenizer);
///     const Symbol call = b.sequence({b.markup("<call>"), json_value(b, schema), b.markup("</call>")});
///     const Grammar grammar = b.build(b.repeat(call));
///
/// Text matches tokens by their bytes. Control tokens have none: only tokens() and markup() match them.
/// The token that ends generation needs no mention.
class Builder {
 public:
  explicit Builder(text::Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  const text::Tokenizer& tokenizer() const { return tokenizer_; }

  Symbol literal(std::string_view bytes);

  /// Like literal(), but the names of the vocabulary's markup tokens match only those tokens.
  Symbol markup(std::string_view text);

  /// One character of the set, in UTF-8.
  Symbol character(const CharSet& set);

  /// One byte of the set.
  Symbol byte(const ByteSet& set);

  /// One token of the set.
  Symbol tokens(TokenSet set);

  /// With no parts, the empty text.
  Symbol sequence(const std::vector<Symbol>& parts);

  /// With no options, nothing matches.
  Symbol choice(const std::vector<Symbol>& options);

  Symbol optional(Symbol part);

  /// The maximum costs nothing, however large.
  Symbol repeat(Symbol part, Bounds times = {});

  Symbol network(Network network);

  /// A copy of `symbol` whose bytes and tokens have these roles. It must hold no declared symbol.
  Symbol in_role(Symbol symbol, Roles roles);

  /// For Grammar::notices().
  void add_notice(std::string notice) { notices_.push_back(std::move(notice)); }

  /// A symbol that may be used before define() says what it is. The name is for messages.
  Symbol declare(std::string name);
  void define(Symbol declared, Symbol body);

  /// Refuses left recursion, and a grammar that nothing matches.
  Grammar build(Symbol root);

 private:
  Symbol add(Definition definition, uint64_t size);

  text::Tokenizer tokenizer_;
  std::vector<Definition> definitions_;
  uint64_t size_ = 0;
  std::map<Symbol, std::string> names_;
  std::unordered_map<ByteSet, Symbol> bytes_;
  std::map<TokenSet, Symbol> token_sets_;
  std::map<CharSet, Symbol> characters_;
  std::map<std::pair<Symbol, Roles>, Symbol> in_roles_;
  std::vector<std::string> notices_;
};

}  // namespace norma::grammar
