#include "grammar/schema/decimals.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <variant>

#include "grammar/unenforceable.h"

namespace norma::grammar {
namespace {

/// The digits on either side of the point, with no zeros at the end of the fraction.
struct Digits {
  explicit Digits(Number number) : whole(decimal_text(std::max(number, -number))) {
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
  if (exclusive && bound != 0 && std::abs(bound.nearest) < 0x1p53) {
    bound = next_number(bound, side);
    exclusive = false;
  }
  const Digits digits(bound);
  return Automaton::explore(Comparison(), [&](const Comparison& so_far, const auto& add_edge) {
    if (so_far == Comparison()) add_edge(CharSet('-'), {.is_negative = true});
    if (!so_far.in_fraction) add_edge(CharSet('.'), so_far.after_point(digits));
    for (char digit = '0'; digit <= '9'; ++digit) add_edge(CharSet(digit), so_far.after_digit(digit, digits));
    const int sign = so_far.is_negative ? -1 : 1;
    // Negative zero is not below zero. Nor is it let past a minimum of zero, where nothing else has a sign.
    const bool is_on_side = so_far.is_negative == (bound < 0) || (bound == 0 && side < 0);
    const int order = is_on_side ? sign * so_far.order_of_magnitudes(digits) : sign;
    return order == side || (order == 0 && !exclusive);
  });
}

/// Follows the digits of a number that is to be a multiple. With 2^a 5^b c for the factor, only the last
/// max(a, b) digits matter to the first two, so the automaton guesses where those begin.
class Multiples {
 public:
  explicit Multiples(Number factor) {
    const Digits digits(factor);
    const std::string joined = digits.whole + digits.fraction;
    std::from_chars(joined.data(), joined.data() + joined.size(), modulus_);
    places_ = last_digits_ = static_cast<int>(digits.fraction.size());
    prime_to_ten_ = modulus_;
    for (const uint64_t prime : {2, 5}) {
      for (int power = 1; prime_to_ten_ > 0 && prime_to_ten_ % prime == 0; ++power) {
        prime_to_ten_ /= prime;
        last_digits_ = std::max(last_digits_, power);
      }
    }
    if (modulus_ == 0 || prime_to_ten_ > 20'000 || last_digits_ > 30)
      throw Unenforceable("the factor has too many digits");
  }

  Automaton automaton() const {
    return Automaton::explore(State{.is_start = true}, [&](const State& state, const auto& add_edge) {
      if (state.is_start) add_edge(CharSet('-'), state);
      if (state.left != not_yet) return follow_last_digits(state, add_edge);
      for (int digit = 0; digit <= 9; ++digit)
        add_edge(CharSet('0' + digit), {.value = (state.value * 10 + digit) % prime_to_ten_});
      for (int left = places_ + 1; state.is_start && left < last_digits_; ++left)
        follow_last_digits({.left = left}, add_edge);
      const State last{.left = last_digits_, .value = minus(0, state.value * power(last_digits_))};
      return is_possible(last) && follow_last_digits(last, add_edge);
    });
  }

 private:
  using Wide = __uint128_t;
  static constexpr int not_yet = -1;

  struct State {
    bool is_start = false;
    bool has_point = false;
    int left = not_yet;  ///< Digits to come, down to the factor's last place.
    uint64_t value = 0;  ///< What they must be, modulo the factor. Before them, the remainder by c.

    auto operator<=>(const State&) const = default;
  };

  static Wide power(int exponent) { return exponent == 0 ? 1 : 10 * power(exponent - 1); }
  uint64_t minus(uint64_t a, Wide b) const { return (Wide{a} + modulus_ - b % modulus_) % modulus_; }
  static bool is_possible(const State& state) { return state.value < power(state.left); }

  bool follow_last_digits(const State& state, const auto& add_edge) const {
    if (state.left == places_ && !state.has_point) {
      add_edge(CharSet('.'), {.has_point = true, .left = state.left, .value = state.value});
    } else if (state.left == 0) {
      add_edge(CharSet('0'), state);
    } else {
      for (int digit = 0; digit <= 9; ++digit) {
        const State next{false, state.has_point, state.left - 1,
                         minus(state.value, digit * power(state.left - 1))};
        if (is_possible(next)) add_edge(CharSet('0' + digit), next);
      }
    }
    return state.left <= places_ && state.value == 0;
  }

  uint64_t modulus_ = 0;  ///< The factor's digits.
  uint64_t prime_to_ten_;
  int places_;
  int last_digits_;
};

/// Reads a mantissa, which settles the range of the exponent, and then that.
class ScientificNumbers {
 public:
  explicit ScientificNumbers(NumberRange range) {
    const Number largest = 1e307;
    const Number smallest = 1e-307;
    for (const auto& [low, high] :
         {std::pair(range.lowest, range.highest), {-range.highest, -range.lowest}}) {
      auto& side = sides_.emplace_back();
      if (std::max(low, smallest) <= std::min(high, largest))
        side = {shortest(std::max(low, smallest)), shortest(std::min(high, largest))};
    }
  }

  Automaton automaton() const {
    return Automaton::explore(State(), [&](const State& state, const auto& add_edge) {
      std::visit([&](const auto& part) { follow(part, add_edge); }, state);
      const auto* exponent = std::get_if<ExponentDigits>(&state);
      return exponent && exponent->place == 0;
    });
  }

 private:
  struct Mantissa {
    bool is_negative = false;
    bool has_point = false;
    bool ends_in_digit = false;
    int whole_digits = 0;
    size_t compared = 0;                 ///< Digits, counted for as long as it matters.
    std::array<int, 2> orders = {0, 0};  ///< Against the digits of the least and the greatest magnitude.

    auto operator<=>(const Mantissa&) const = default;
  };

  struct ExponentSign {
    int64_t least, most;

    auto operator<=>(const ExponentSign&) const = default;
  };

  /// What the digits to come must add up to. `place` is 100, 10 or 1 for the next, and 0 after the last.
  struct ExponentDigits {
    int64_t place, least, most;

    auto operator<=>(const ExponentDigits&) const = default;
  };

  using State = std::variant<Mantissa, ExponentSign, ExponentDigits>;

  static Scientific shortest(Number number) { return Scientific(fmt::format("{}", number.nearest)); }

  void follow(const Mantissa& state, const auto& add_edge) const {
    if (state == Mantissa()) add_edge(CharSet('-'), Mantissa{.is_negative = true});
    const std::vector<Scientific>& bounds = sides_[state.is_negative];
    if (bounds.empty()) return;
    for (char digit = state.whole_digits == 0 ? '1' : '0'; digit <= '9'; ++digit) {
      if (state.has_point || state.whole_digits < 3)
        add_edge(CharSet(digit), after_digit(state, digit, bounds));
    }
    if (!state.ends_in_digit) return;
    if (!state.has_point)
      add_edge(CharSet('.'),
               Mantissa{state.is_negative, true, false, state.whole_digits, state.compared, state.orders});
    const bool is_short = state.orders[0] == 0 && state.compared < bounds[0].digits.size();
    const int64_t least = bounds[0].exponent + (state.orders[0] < 0 || is_short) - (state.whole_digits - 1);
    const int64_t most = bounds[1].exponent - (state.orders[1] > 0) - (state.whole_digits - 1);
    add_edge(CharSet{{'E', 'E'}, {'e', 'e'}}, ExponentSign{least, most});
  }

  static Mantissa after_digit(Mantissa state, char digit, const std::vector<Scientific>& bounds) {
    size_t longest = 0;
    for (const int end : {0, 1}) {
      const std::string& digits = bounds[end].digits;
      const char other = state.compared < digits.size() ? digits[state.compared] : '0';
      if (state.orders[end] == 0) state.orders[end] = (digit > other) - (digit < other);
      if (state.orders[end] == 0) longest = std::max(longest, digits.size());
    }
    state.compared = std::min(state.compared + 1, longest);
    state.whole_digits += !state.has_point;
    state.ends_in_digit = true;
    return state;
  }

  static void follow(const ExponentSign& state, const auto& add_edge) {
    for (const int64_t place : {1, 10, 100}) {
      const ExponentDigits positive = clamped({place, state.least, state.most});
      add_edge(CharSet('-'), clamped({place, -state.most, -state.least}));
      add_edge(CharSet('+'), positive);
      follow(positive, add_edge);
    }
  }

  static void follow(const ExponentDigits& state, const auto& add_edge) {
    for (int digit = 0; digit <= 9 && state.place > 0; ++digit) {
      const int64_t worth = digit * state.place;
      const ExponentDigits next = clamped({state.place / 10, state.least - worth, state.most - worth});
      if (next.least <= next.most) add_edge(CharSet('0' + digit), next);
    }
  }

  static ExponentDigits clamped(ExponentDigits state) {
    return {state.place, std::max<int64_t>(state.least, 0),
            std::min(state.most, std::max<int64_t>(state.place * 10 - 1, 0))};
  }

  /// The least and greatest magnitude of the positive numbers and of the negative ones, where there are any.
  std::vector<std::vector<Scientific>> sides_;
};

}  // namespace

Number Number::of_integer(__int128_t integer) {
  Number number(static_cast<double>(integer));
  number.rest = static_cast<int>(integer - static_cast<__int128_t>(number.nearest));
  return number;
}

Number Number::operator-() const {
  Number negated(-nearest);
  negated.rest = -rest;
  return negated;
}

bool Number::is_whole() const { return nearest == std::floor(nearest); }

std::string decimal_text(Number number) {
  if (number == 0) return "0";
  if (number.rest != 0) return fmt::format("{}", static_cast<__int128_t>(number.nearest) + number.rest);
  std::array<char, 400> text;
  char* const end = text.data() + text.size();
  if (number.is_whole())
    return {text.data(), std::to_chars(text.data(), end, number.nearest, std::chars_format::fixed, 0).ptr};
  return {text.data(), std::to_chars(text.data(), end, number.nearest, std::chars_format::fixed).ptr};
}

Number next_number(Number bound, int side) { return std::nextafter(bound.nearest, side * HUGE_VAL); }

Automaton decimals_above(Number bound, bool exclusive) { return decimals_beyond(bound, 1, exclusive); }
Automaton decimals_below(Number bound, bool exclusive) { return decimals_beyond(bound, -1, exclusive); }

Automaton decimal_multiples(Number factor) { return Multiples(factor).automaton(); }

Automaton scientific_numbers(NumberRange range) { return ScientificNumbers(range).automaton(); }

Scientific::Scientific(std::string_view json_number) {
  const std::string_view mantissa = json_number.substr(0, json_number.find_first_of("eE"));
  std::string_view written = json_number.substr(std::min(mantissa.size() + 1, json_number.size()));
  if (written.starts_with('+')) written.remove_prefix(1);
  int power = 0;
  std::from_chars(written.data(), written.data() + written.size(), power);
  const size_t first = mantissa.find_first_of("123456789");
  if (first == mantissa.npos) return;
  const size_t point = std::min(mantissa.find('.'), mantissa.size());
  exponent = power + static_cast<int64_t>(point - first) - (first < point);
  digits = mantissa.substr(first, mantissa.find_last_of("123456789") + 1 - first);
  std::erase(digits, '.');
}

}  // namespace norma::grammar
