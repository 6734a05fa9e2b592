#pragma once

#include <string_view>

#include "jinja/value.h"

namespace norma::chat {

/// A set of JSON's types. A bare value such as `5` or `null` means a string or not by what the schema allows.
class ValueTypes {
 public:
  static ValueTypes any() { return ValueTypes(kAll); }
  static ValueTypes only_string() { return ValueTypes(kString); }

  /// What a function's schema allows for the parameter `name`. It errs towards more types.
  static ValueTypes of_parameter(const jinja::Value& schema, std::string_view name);

  bool allows_string() const { return (bits_ & kString) != 0; }
  bool is_only_string() const { return bits_ == kString; }
  bool allows_type_of(const jinja::Value& value) const { return (bits_ & type_of(value)) != 0; }

 private:
  enum Bit : unsigned {
    kString = 1,
    kNumber = 2,
    kBoolean = 4,
    kNull = 8,
    kArray = 16,
    kObject = 32,
    kAll = 63
  };

  explicit ValueTypes(unsigned bits) : bits_(bits) {}

  static unsigned type_of(const jinja::Value& value);
  static unsigned stated_by(const jinja::Dict& schema);

  unsigned bits_;
};

/// What a reference such as "#/$defs/Name" points at. Null if nothing.
const jinja::Value* resolve_reference(const jinja::Value& document, const jinja::Value& reference);

}  // namespace norma::chat
