#include "grammar/decimals.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace norma::grammar {
namespace {

/// The digits on either side of the point, with no zeros at the end of the fraction.
struct Digits {
  explicit Digits(Number number) : whole(decimal_text(std::abs(number))) {
    if (const size_t point = whole.find('.'); point != whole.npos) {
      fraction = whole.substr(point + 1);
      whole.resize(point);
    }
  }

  std::string whole;
  std::string fraction;
};

/// A comparison of a number's digits with a bound's, part of the way through.
struct Comparison {
  bool is_negative = false;
  bool in_fraction = false;
  size_t digits = 0;  ///< On this side of the point, counted for as long as it matters.
  int order = 0;      ///< Of the first digits that differ.

  auto operator<=>(const Comparison&) const = default;

  Comparison after_digit(char digit, const Digits& bound) const {
    const std::string& expected = in_fraction ? bound.fraction : bound.whole;
    if (!in_fraction && digits >= expected.size()) return {is_negative, false, expected.size(), 1};
    if (in_fraction && order != 0) return *this;
    const char other = digits < expected.size() ? expected[digits] : '0';
    const int first_difference = order != 0 ? order : (digit > other) - (digit < other);
    return {is_negative, in_fraction, std::min(digits + 1, expected.size()), first_difference};
  }

  Comparison after_point(const Digits& bound) const {
    return {is_negative, true, 0, digits < bound.whole.size() ? -1 : order};
  }

  int order_of_magnitudes(const Digits& bound) const {
    const Comparison end = in_fraction ? *this : after_point(bound);
    return end.order == 0 && end.digits < bound.fraction.size() ? -1 : end.order;
  }
};

/// `side` is 1 for the numbers above the bound and -1 for those below.
Automaton decimals_beyond(Number bound, int side, bool exclusive) {
  if (exclusive && bound != 0 && std::abs(bound) < 0x1p53) {
    bound = std::nextafter(static_cast<double>(bound), side * HUGE_VAL);
    exclusive = false;
  }
  const Digits digits(bound);
  return Automaton::explore(Comparison(), [&](const Comparison& so_far, const auto& add_edge) {
    if (so_far == Comparison()) add_edge(CharSet('-'), {.is_negative = true});
    if (!so_far.in_fraction) add_edge(CharSet('.'), so_far.after_point(digits));
    for (char digit = '0'; digit <= '9'; ++digit) add_edge(CharSet(digit), so_far.after_digit(digit, digits));
    const int sign = so_far.is_negative ? -1 : 1;
    const int order = so_far.is_negative == (bound < 0) ? sign * so_far.order_of_magnitudes(digits) : sign;
    return order == side || (order == 0 && !exclusive);
  });
}

/// The n and p for which a number is n / 10^p. n is 0 if it does not fit.
std::pair<int, int> scaled_to_whole(Number number) {
  const Digits digits(number);
  const std::string joined = digits.whole + digits.fraction;
  int scaled = 0;
  std::from_chars(joined.data(), joined.data() + joined.size(), scaled);
  return {scaled, digits.fraction.size()};
}

}  // namespace

std::string decimal_text(Number number) {
  if (number == 0) return "0";
  std::array<char, 400> text;
  char* const end = text.data() + text.size();
  if (number == std::floor(number))
    return {text.data(), std::to_chars(text.data(), end, number, std::chars_format::fixed, 0).ptr};
  return {text.data(),
          std::to_chars(text.data(), end, static_cast<double>(number), std::chars_format::fixed).ptr};
}

Automaton decimals_above(Number bound, bool exclusive) { return decimals_beyond(bound, 1, exclusive); }
Automaton decimals_below(Number bound, bool exclusive) { return decimals_beyond(bound, -1, exclusive); }

bool has_few_digits(Number factor) {
  const auto [modulus, places] = scaled_to_whole(factor);
  return modulus > 0 && modulus <= 20'000 / (places + 1);
}

Automaton decimal_multiples(Number factor) {
  const auto [modulus, places] = scaled_to_whole(factor);
  // A state is the places read, or -1 before the point, and a remainder.
  return Automaton::explore(std::pair(-1, 0), [&](std::pair<int, int> state, const auto& add_edge) {
    auto [place, remainder] = state;
    if (place < 0) {
      add_edge(CharSet('-'), state);
      add_edge(CharSet('.'), {0, remainder});
    }
    if (place == places) add_edge(CharSet('0'), state);
    for (int digit = 0; digit <= 9 && place < places; ++digit)
      add_edge(CharSet('0' + digit), {place < 0 ? place : place + 1, (remainder * 10 + digit) % modulus});
    for (place = std::max(place, 0); place < places; ++place) remainder = remainder * 10 % modulus;
    return remainder == 0;
  });
}

}  // namespace norma::grammar
