#pragma once

#include <optional>
#include <string>

#include "grammar/regex/automaton.h"

namespace norma::grammar {

// These judge numbers written as JSON does, but with no exponent. What they make of other text is not
// defined.

/// Holds every 64-bit integer and every double, as a long double does not on macOS.
struct Number {
  Number(double real) : nearest(real) {}
  static Number of_integer(__int128_t integer);

  Number operator-() const;
  auto operator<=>(const Number&) const = default;
  bool is_whole() const;

  double nearest;
  int rest = 0;  ///< By how much an integer exceeds that.
};

std::string decimal_text(Number number);

/// The nearest number past an exclusive bound, upwards if `side` is 1 and downwards if it is -1. What lies
/// between would meet the bound once it is rounded to a double.
Number next_number(Number bound, int side);

/// An exclusive bound is also missed once the text is rounded to a double.
Automaton decimals_above(Number bound, bool exclusive);
Automaton decimals_below(Number bound, bool exclusive);

/// `factor` is positive. It is Unenforceable if it has a large divisor that is prime to ten.
Automaton decimal_multiples(Number factor);

/// Both ends are included.
struct NumberRange {
  Number lowest = -1e307;
  Number highest = 1e307;

  auto operator<=>(const NumberRange&) const = default;
};

/// The numbers of `range` that are written with an exponent, and one to three digits before any point.
Automaton scientific_numbers(NumberRange range);

/// The digits of a number with no zeros at either end, and the power of ten of the first. Zero has none.
struct Scientific {
  explicit Scientific(std::string_view json_number);

  std::string digits;
  int64_t exponent = 0;
};

}  // namespace norma::grammar
