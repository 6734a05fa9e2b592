#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "jinja/operators.h"
#include "jinja/value.h"

// A parsed template. Expressions are owned by their Program, and an optional one is null when left out.
namespace norma::jinja::syntax {

struct Expression;
using Operand = const Expression*;

struct Argument {
  enum class Kind { positional, named, spread_items, spread_names };

  Kind kind;
  Operand value;
  Value name = {};
};

using Arguments = std::vector<Argument>;

struct Constant {
  Value value;
};
struct Variable {
  std::string name;
};
struct ListDisplay {
  std::vector<Operand> items;
  List::Kind kind;
};
struct DictDisplay {
  std::vector<std::pair<Operand, Operand>> entries;
};
struct Attribute {
  Operand owner;
  std::string name;
};
struct Subscript {
  Operand owner;
  Operand key;
};
struct Slice {
  Operand owner;
  Operand start;
  Operand stop;
  Operand step;
};
struct Invocation {
  Operand callee;
  Arguments arguments;
};
struct Filter {
  Operand subject;
  std::string name;
  Arguments arguments;
};
struct Test {
  Operand subject;
  std::string name;
  Arguments arguments;
};
struct Not {
  Operand operand;
};
struct Binary {
  Operator op;
  Operand left;
  Operand right;
};
struct Logical {
  bool is_and;
  Operand left;
  Operand right;
};
struct Comparison {
  Operand first;
  std::vector<std::pair<Relation, Operand>> rest;
};
struct Conditional {
  Operand condition;
  Operand then;
  Operand otherwise;
};

struct Statement;
using Body = std::vector<Statement>;

/// The text that a body writes, as in `{% set x %}` and `{% filter f %}`.
struct Capture {
  Body body;
};

/// A macro, or the body of a `{% call %}`.
struct Macro {
  std::string name;
  std::vector<std::pair<std::string, Operand>> parameters;  ///< With their defaults.
  Body body;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

struct Expression {
  std::variant<Constant, Variable, ListDisplay, DictDisplay, Attribute, Subscript, Slice, Invocation, Filter,
               Test, Not, Binary, Logical, Comparison, Conditional, Capture, Macro>
      form;
};

struct Print {
  Operand value;
};

/// The target is a Variable, an Attribute of a namespace, or a ListDisplay of targets.
struct Set {
  Operand target;
  Operand value;
};

struct If {
  std::vector<std::pair<Operand, Body>> branches;
};

struct For {
  Operand target;
  Operand items;
  Operand condition;
  bool recursive;
  Body body;
  Body otherwise;
};

struct With {
  std::vector<Set> bindings;
  Body body;
};

/// How a statement ends.
enum class Flow { next, break_loop, continue_loop };

struct Statement {
  std::variant<Print, Set, If, For, With, Flow> form;
  int line;
};

struct Program {
  std::deque<Expression> expressions;
  Body body;
};

}  // namespace norma::jinja::syntax
