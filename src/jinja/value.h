#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "jinja/limits.h"
#include "jinja/text.h"

namespace norma::jinja {

/// Stands in for Python's unbounded integers. Overflow is an error.
using Integer = __int128;

struct Undefined {
  std::string_view name;  ///< For messages. Empty, or part of the template.
};

struct None {};

struct String {
  Text text;
  bool html_safe = false;  ///< Python's Markup, which escapes what is added to it.
};

struct List;
class Dict;
class Object;

/// A Python value. Copies share their contents, which change only while nothing else refers to them.
class Value {
 public:
  Value();
  Value(Undefined undefined);
  Value(None none);
  Value(Integer integer);
  Value(double real);
  Value(Text text);
  Value(const char* markup) : Value(Text(markup)) {}
  Value(String string);
  Value(std::vector<Value> items);
  Value(List list);
  Value(Dict dict);
  Value(std::shared_ptr<Object> object);

  template <std::same_as<bool> Bool>
  Value(Bool boolean) : data_(std::in_place_type<bool>, boolean) {}
  Value(int integer) : Value(Integer{integer}) {}
  Value(size_t integer) : Value(Integer{integer}) {}

  // Out of line, as inlining them multiplies the size of the code.
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  bool is_none() const { return std::holds_alternative<None>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }

  // Each of these is empty or null for a value of another type. As in Python, a bool is an integer.
  std::optional<Integer> integer() const;
  std::optional<double> number() const;
  const String* string() const { return shared<String>(); }
  const List* list() const { return shared<List>(); }
  const Dict* dict() const { return shared<Dict>(); }
  Object* object() const { return shared<Object>(); }

  // Each of these throws for a value of another type.
  Integer as_integer() const;
  double as_number() const;
  const Text& as_text() const;
  const Dict& as_dict() const;

  /// A list or dictionary to change in place. Null unless this is the only reference to it.
  template <class Container>
  Container* unshared() {
    const auto* pointer = std::get_if<std::shared_ptr<Container>>(&data_);
    return pointer && pointer->use_count() == 1 ? pointer->get() : nullptr;
  }

  bool truthy() const;

  /// Levels of containers. It is capped, so functions may recurse on a value.
  int depth() const;

  /// For messages: "a list", or "'tools', which is undefined".
  std::string description() const;

 private:
  template <class T>
  T* shared() const {
    const auto* pointer = std::get_if<std::shared_ptr<T>>(&data_);
    return pointer ? pointer->get() : nullptr;
  }

  std::variant<Undefined, None, bool, Integer, double, std::shared_ptr<String>, std::shared_ptr<List>,
               std::shared_ptr<Dict>, std::shared_ptr<Object>>
      data_;
};

/// The depth of something that holds `value`.
int depth_around(const Value& value);

struct List {
  /// A generator is always true, and gives each item once.
  enum class Kind { list, tuple, range, dict_keys, dict_values, dict_items, generator };

  explicit List(std::vector<Value> values = {}, Kind list_kind = Kind::list);
  void push_back(Value item);
  bool is_sequence() const { return kind == Kind::list || kind == Kind::tuple || kind == Kind::range; }

  std::vector<Value> items;
  Kind kind;
  int depth = 1;
  mutable size_t items_given = 0;
};

/// Keeps the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  Dict() = default;
  Dict(std::initializer_list<Entry> entries);

  const Value* find(std::string_view key) const;
  const Value* find_key(const Value& key) const;
  void set(Value key, Value value);

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  int depth() const { return depth_; }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> positions_;
  int depth_ = 1;
};

/// The arguments of a function, filter, test or method.
struct Call {
  Budget& budget;
  std::vector<Value> positional = {};
  Dict named = {};

  const Value* find(size_t position, std::string_view name) const;
  const Value& required(size_t position, std::string_view name) const;

  /// `fallback` stands in for an argument that is absent or None.
  Value optional(size_t position, std::string_view name, Value fallback = None{}) const;
  bool flag(size_t position, std::string_view name) const { return optional(position, name).truthy(); }
};

/// A namespace, a loop, a macro or a function.
class Object {
 public:
  virtual ~Object() = default;
  virtual Value attribute(std::string_view /*name*/) const { return {}; }
  virtual bool callable() const { return true; }
  virtual Value call(const Call& call) = 0;
  virtual int depth() const { return 0; }
};

/// Python's `json.loads`. Every string, keys included, gets `origin`.
Value parse_json(std::string_view json, Origin origin);

}  // namespace norma::jinja
