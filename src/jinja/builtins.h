#pragma once

#include <span>
#include <string_view>

#include "jinja/value.h"

// The filters, tests, methods and functions that a template can name.
namespace norma::jinja {

/// `self` is what is filtered, tested or called upon.
using Builtin = Value (*)(const Value& self, const Call& call);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

inline Builtin find_in(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

// Each of these is null for an unknown name.
Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_method(const Value& self, std::string_view name);
Builtin find_function(std::string_view name);

Value call_filter(std::string_view name, const Value& self, const Call& call);
bool call_test(std::string_view name, const Value& self, const Call& call);

/// `value` if it is a string, or else its text, which is charged for.
Value stringified(const Value& value, Budget& budget);

/// Calls a method of `stringified(self)`.
Value call_string_method(std::string_view name, const Value& self, const Call& call);

/// Calls `function` and charges for the text that it reads and the value that it makes.
Value call_builtin(Builtin function, const Value& self, const Call& call);

/// Charges for the bytes or items directly in `value`.
void spend_on(const Value& value, Budget& budget);

/// A callable value.
Value make_callable(Builtin function, Value self);

/// Python's `dict(...)`.
Dict make_dict(const Call& call);

/// The pairs of `dict.items()`.
std::vector<Value> pairs_of(const Dict& dict, Budget& budget);

bool is_mutating_method(std::string_view name);

/// Calls a method such as `append` on the variable `self`.
Value call_mutating_method(Value& self, std::string_view name, const Call& call);

/// What a template throws with `raise_exception`.
class Refusal : public Error {
 public:
  using Error::Error;
};

}  // namespace norma::jinja
