#include "jinja/builtins.h"

#include <algorithm>
#include <ctime>

#include "base/os/c_library.h"
#include "base/printable.h"
#include "jinja/operators.h"
#include "jinja/printing.h"

namespace norma::jinja {
namespace {

class BoundBuiltin : public Object {
 public:
  BoundBuiltin(Builtin function, Value self)
      : function_(function), self_(std::move(self)), depth_(depth_around(self_)) {}

  Value call(const Call& call) override { return call_builtin(function_, self_, call); }
  int depth() const override { return depth_; }

 private:
  Builtin function_;
  Value self_;
  int depth_;
};

Value make_range(const Value&, const Call& call) {
  constexpr size_t longest = 100'000;  // As in Jinja's sandbox.
  const bool has_start = call.positional.size() > 1;
  const Integer stop = call.required(has_start, "stop").as_integer();
  const Integer step = call.optional(2, "step", 1).as_integer();
  if (step == 0) fail("a range's step cannot be zero");
  List range({}, List::Kind::range);
  Integer at = has_start ? call.positional[0].as_integer() : 0;
  while (step > 0 ? at < stop : at > stop) {
    if (range.items.size() == longest) fail("a range is longer than {} items", longest);
    range.push_back(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return range;
}

Value strftime_now(const Value&, const Call& call) {
  const Text& format = call.required(0, "format").as_text();
  const std::tm now = os::local_time(std::time(nullptr));
  return Text(os::format_time(std::string(format.bytes()), now), format.weakest_origin());
}

Value raise_exception(const Value&, const Call& call) {
  throw Refusal(printable(to_text(call.required(0, "message")).bytes(), 300));
}

constexpr NamedBuiltin functions[] = {
    {"dict", [](const Value&, const Call& call) -> Value { return make_dict(call); }},
    {"raise_exception", raise_exception},
    {"range", make_range},
    {"strftime_now", strftime_now},
};

template <Relation relation>
Value test_relation(const Value& self, const Call& call) {
  return holds(relation, self, call.required(0, "other"), call.budget);
}

bool leaves_remainder(const Value& self, const Value& divisor, int remainder, Budget& budget) {
  return equal(calculate(Operator::modulo, self, divisor, budget), remainder, budget);
}

Value test_same(const Value& self, const Call& call) {
  const Value& other = call.required(0, "other");
  if (self.list() || self.dict()) return self.list() == other.list() && self.dict() == other.dict();
  return self.is_bool() == other.is_bool() && self.is_float() == other.is_float() &&
         equal(self, other, call.budget);
}

Value test_iterable(const Value& self, const Call&) {
  return self.is_undefined() || self.string() || self.list() || self.dict();
}

Value test_sequence(const Value& self, const Call& call) {
  return test_iterable(self, call).truthy() && (!self.list() || self.list()->is_sequence());
}

constexpr NamedBuiltin tests[] = {
    {"defined", [](const Value& self, const Call&) -> Value { return !self.is_undefined(); }},
    {"undefined", [](const Value& self, const Call&) -> Value { return self.is_undefined(); }},
    {"none", [](const Value& self, const Call&) -> Value { return self.is_none(); }},
    {"string", [](const Value& self, const Call&) -> Value { return self.string() != nullptr; }},
    {"mapping", [](const Value& self, const Call&) -> Value { return self.dict() != nullptr; }},
    {"iterable", test_iterable},
    {"sequence", test_sequence},
    {"boolean", [](const Value& self, const Call&) -> Value { return self.is_bool(); }},
    {"true", [](const Value& self, const Call&) -> Value { return self.is_bool() && self.truthy(); }},
    {"false", [](const Value& self, const Call&) -> Value { return self.is_bool() && !self.truthy(); }},
    {"number", [](const Value& self, const Call&) -> Value { return self.number().has_value(); }},
    {"integer", [](const Value& self, const Call&) -> Value { return self.integer() && !self.is_bool(); }},
    {"float", [](const Value& self, const Call&) -> Value { return self.is_float(); }},
    {"callable",
     [](const Value& self, const Call&) -> Value {
       return self.is_undefined() || (self.object() && self.object()->callable());
     }},
    {"escaped",
     [](const Value& self, const Call&) -> Value { return self.string() && self.string()->html_safe; }},
    {"lower", [](const Value& self, const Call& call) { return call_string_method("islower", self, call); }},
    {"upper", [](const Value& self, const Call& call) { return call_string_method("isupper", self, call); }},
    {"even",
     [](const Value& self, const Call& call) -> Value { return leaves_remainder(self, 2, 0, call.budget); }},
    {"odd",
     [](const Value& self, const Call& call) -> Value { return leaves_remainder(self, 2, 1, call.budget); }},
    {"divisibleby",
     [](const Value& self, const Call& call) -> Value {
       return leaves_remainder(self, call.required(0, "num"), 0, call.budget);
     }},
    {"filter",
     [](const Value& self, const Call&) -> Value { return find_filter(self.as_text().bytes()) != nullptr; }},
    {"test",
     [](const Value& self, const Call&) -> Value { return find_test(self.as_text().bytes()) != nullptr; }},
    {"sameas", test_same},
    {"in", test_relation<Relation::in>},
    {"==", test_relation<Relation::equal>},
    {"eq", test_relation<Relation::equal>},
    {"equalto", test_relation<Relation::equal>},
    {"!=", test_relation<Relation::not_equal>},
    {"ne", test_relation<Relation::not_equal>},
    {"<", test_relation<Relation::less>},
    {"lt", test_relation<Relation::less>},
    {"lessthan", test_relation<Relation::less>},
    {"<=", test_relation<Relation::less_or_equal>},
    {"le", test_relation<Relation::less_or_equal>},
    {">", test_relation<Relation::greater>},
    {"gt", test_relation<Relation::greater>},
    {"greaterthan", test_relation<Relation::greater>},
    {">=", test_relation<Relation::greater_or_equal>},
    {"ge", test_relation<Relation::greater_or_equal>},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_in(tests, name); }
Builtin find_function(std::string_view name) { return find_in(functions, name); }

Value call_filter(std::string_view name, const Value& self, const Call& call) {
  const Builtin filter = find_filter(name);
  if (!filter) fail("the filter '{}' is not supported", printable(name));
  return call_builtin(filter, self, call);
}

bool call_test(std::string_view name, const Value& self, const Call& call) {
  const Builtin test = find_test(name);
  if (!test) fail("the test '{}' is not supported", printable(name));
  return call_builtin(test, self, call).truthy();
}

Value stringified(const Value& value, Budget& budget) {
  if (value.string()) return value;
  Value text = to_text(value);
  spend_on(text, budget);
  return text;
}

Value call_string_method(std::string_view name, const Value& self, const Call& call) {
  const Value text = stringified(self, call.budget);
  return find_method(text, name)(text, call);
}

Value call_builtin(Builtin function, const Value& self, const Call& call) {
  call.budget.spend(1);
  if (self.string()) spend_on(self, call.budget);
  for (const Value& argument : call.positional) {
    if (argument.string()) spend_on(argument, call.budget);
  }
  for (const auto& [name, argument] : call.named) {
    if (argument.string()) spend_on(argument, call.budget);
  }
  Value result = function(self, call);
  spend_on(result, call.budget);
  return result;
}

void spend_on(const Value& value, Budget& budget) {
  if (value.string()) budget.spend_on_bytes(value.as_text().size() + value.as_text().verbatim().size_bytes());
  if (value.list()) budget.spend(value.list()->items.size());
  if (value.dict()) budget.spend(4 * value.dict()->size());
}

Value make_callable(Builtin function, Value self) {
  return {std::make_shared<BoundBuiltin>(function, std::move(self))};
}

Dict make_dict(const Call& call) {
  Dict dict;
  if (const Value source = call.optional(0, "", Dict()); source.dict()) {
    dict = *source.dict();
  } else {
    for (const Value& item : items_of(source, call.budget)) {
      const std::vector<Value> pair = items_of(item, call.budget);
      if (pair.size() != 2) fail("a dictionary is made of pairs");
      spend_on(pair[0], call.budget);
      dict.set(pair[0], pair[1]);
    }
  }
  for (const auto& [key, value] : call.named) dict.set(key, value);
  return dict;
}

std::vector<Value> pairs_of(const Dict& dict, Budget& budget) {
  budget.spend(4 * dict.size());
  std::vector<Value> pairs;
  for (const auto& [key, value] : dict) pairs.emplace_back(List({key, value}, List::Kind::tuple));
  return pairs;
}

}  // namespace norma::jinja
