#pragma once

#include <optional>
#include <vector>

#include "jinja/value.h"

// Python's operators, and Jinja's rules for looking inside a value.
namespace norma::jinja {

enum class Operator { add, subtract, multiply, divide, floor_divide, modulo, power, concatenate };
enum class Relation { equal, not_equal, less, less_or_equal, greater, greater_or_equal, in, not_in };

Value calculate(Operator op, const Value& left, const Value& right, Budget& budget);
bool holds(Relation relation, const Value& left, const Value& right, Budget& budget);
bool equal(const Value& left, const Value& right, Budget& budget);
bool less(const Value& left, const Value& right, Budget& budget);

/// Python's `int` of a number.
Integer truncate_to_integer(const Value& number);

/// What a `for` loop visits.
std::vector<Value> items_of(const Value& value, Budget& budget);
size_t length_of(const Value& value);

/// `value.name`: a method, or else an item, or else undefined.
Value attribute_of(const Value& value, std::string_view name);

/// `value[key]`: an item, or else a method, or else undefined.
Value item_of(const Value& value, const Value& key);

/// `value[start:stop:step]`, with None for a part left out.
Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step, Budget& budget);

}  // namespace norma::jinja
