#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/grammar.h"

namespace norma::grammar {

/// A regular expression as a tree. What a node does to its parts is in `kind`.
struct RegexNode {
  struct Sequence {};
  struct Choice {};
  struct Start {};
  struct End {};
  struct Lookahead {
    bool is_negative;
  };

  /// Bounds repeats its one part.
  std::variant<Sequence, Choice, CharSet, Bounds, Start, End, Lookahead> kind;
  std::vector<RegexNode> parts = {};
};

RegexNode parse_regex(std::string_view pattern);

}  // namespace norma::grammar
