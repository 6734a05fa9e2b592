#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "jinja/value.h"
#include "text/utf8.h"

// Python's string operations, on text that keeps its origins.
namespace norma::jinja {

/// Calls `visit(code, bytes)` on each character.
template <class Visit>
void for_each_character(std::string_view bytes, Visit visit) {
  while (!bytes.empty()) {
    const text::Utf8Character character = text::first_character(bytes);
    visit(character.code, bytes.substr(0, character.size));
    bytes.remove_prefix(character.size);
  }
}

size_t count_characters(std::string_view bytes);

/// Where the character at `index` starts, or the size if there is none.
size_t offset_of_character(std::string_view bytes, size_t index);

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_printable(char32_t code);

/// `std::string_view::find` in linear time.
size_t find_bytes(std::string_view bytes, std::string_view wanted, size_t from = 0);
size_t find_last_bytes(std::string_view bytes, std::string_view wanted);

size_t leading_space_bytes(std::string_view bytes);
size_t trailing_space_bytes(std::string_view bytes);

enum class Side { left, right, both };

/// `characters` is a string, or None for white space.
Text strip(const Text& text, const Value& characters, Side side);

/// `separator` is a string, or None for runs of white space. A negative `most_cuts` is no limit.
std::vector<Value> split(const Text& text, const Value& separator, Integer most_cuts, Side from,
                         Budget& budget);
std::vector<Value> split_lines(const Text& text, bool keep_ends, Budget& budget);

Text replace(const Text& text, std::string_view old, const Text& replacement, Integer most, Budget& budget);
Text repeat(const Text& text, Integer times);

/// Adds `fill` on that side, up to `width` characters.
Text pad(const Text& text, Integer width, const Text& fill, Side side);

/// Adds zeros after the sign, up to `width` characters.
Text pad_with_zeros(const Text& text, Integer width);

enum class Case {
  lower,
  upper,
  capitalized,
  title,        ///< Python's: a word is a run of letters.
  jinja_title,  ///< The filter's: a word follows a space, a hyphen or an opening bracket.
};

Text change_case(const Text& text, Case wanted);
Text escape_html(const Text& text);

/// Python's `int` and `float` of a string. Empty where Python raises an error, or on overflow.
std::optional<Integer> parse_integer(std::string_view digits, int base);
std::optional<double> parse_float(std::string_view digits);

}  // namespace norma::jinja
