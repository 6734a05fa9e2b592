#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace norma::jinja {

struct Lexeme {
  enum class Kind { data, open_print, open_block, close, name, string, integer, real, symbol, end };

  Kind kind;
  std::string text;  ///< Data has lost its controlled white space, and a string its quotes and escapes.
  int line;
};

/// Splits a template as Jinja does with `trim_blocks` and `lstrip_blocks`. The last lexeme is `end`.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] void fail_on_line(int line, std::string_view message);

}  // namespace norma::jinja
