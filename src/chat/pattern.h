#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace norma::chat {

/// Markup with gaps, in which the formats of replies are written:
///
///     $N  a function's name     $I  an id of the model's making, which is ignored
///     $K  a parameter's name    $D  the same, of digits
///     $S  "true" if the value is a string, or else "false"
///     ~   white space that a model may write or not
///
/// Other white space is what the model was trained on. Grammars demand it, and reading treats it like `~`.
using Pattern = std::string_view;

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

std::string_view trim_left(std::string_view text);
std::string_view trim_right(std::string_view text);

struct Match {
  enum class Outcome { yes, no, undecided };

  Outcome outcome = Outcome::no;
  size_t size = 0;
  std::string_view name = {};  ///< $N or $K.
  std::string_view is_string = {};

  bool matched() const { return outcome == Outcome::yes; }
  bool undecided() const { return outcome == Outcome::undecided; }
};

/// Matches the start of `text`, leaving any white space at the pattern's end. More text never changes a yes
/// or a no, and a short stretch of text always gives one of them.
Match match_start(Pattern pattern, std::string_view text);

/// The pattern cut into literal text and gaps, such as "$N" and "~".
std::vector<std::string_view> parts_of(Pattern pattern);

/// The text that the pattern starts with, without white space around it.
std::string_view leading_text(Pattern pattern);

}  // namespace norma::chat
