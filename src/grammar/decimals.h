#pragma once

#include <string>

#include "grammar/automaton.h"

namespace norma::grammar {

// These judge numbers written as JSON does, but with no exponent and no negative zero. What they make of
// other text is not defined.

/// Holds every 64-bit integer and every double.
using Number = long double;

std::string decimal_text(Number number);

/// An exclusive bound is also missed once the text is rounded to a double.
Automaton decimals_above(Number bound, bool exclusive);
Automaton decimals_below(Number bound, bool exclusive);

/// Whether decimal_multiples() takes `factor`, which is positive.
bool has_few_digits(Number factor);
Automaton decimal_multiples(Number factor);

}  // namespace norma::grammar
