#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/schema_document.h"

namespace norma::grammar {

/// Says that a value is valid under a schema, or that it is not.
struct Clause {
  const Json* schema;
  bool holds = true;

  auto operator<=>(const Clause&) const = default;
};

/// All of them apply.
using Clauses = std::vector<Clause>;

/// Leaves out a clause that is there already or has no schema.
void add_clause(Clauses& clauses, Clause clause);

/// One way to satisfy a schema, with no choices left at its top level.
struct Case {
  /// How many items from some place on must satisfy a clause.
  struct Census {
    Clause clause = {};
    Bounds count = {};
    size_t from = 0;
  };

  JsonKind kind;
  /// If set, the value is one of these.
  std::optional<std::vector<const Json*>> values = {};
  std::vector<const Json*> excluded = {};
  /// Of a string's characters, a number's digits, an array's items or an object's properties.
  Bounds size = {};
  /// A string's characters, or a number's decimal text, match them all.
  std::vector<const Automaton*> languages = {};
  bool is_whole = false;
  bool is_typed = false;  ///< Some schema named the kind.

  /// The schemas that say what an object's properties or an array's items are.
  std::vector<const Json*> shapes = {};
  std::vector<std::string_view> required = {};
  std::vector<std::pair<std::string_view, Clause>> property_clauses = {};
  Clauses name_clauses = {};
  std::vector<std::pair<size_t, Clause>> item_clauses = {};
  std::vector<Census> censuses = {};
  bool has_unique_items = false;

  /// A keyword that cannot be enforced. That matters only if the case is possible otherwise.
  std::string unenforced = {};
};

using Cases = std::vector<Case>;

void append(Cases& cases, Cases more);

[[noreturn]] void refuse_keyword(std::string_view keyword);

/// Works out what a schema asks of a value, one level at a time.
class SchemaSolver {
 public:
  explicit SchemaSolver(const Json& document) : document_(document) {}

  /// The ways to satisfy `clauses`, less those that plainly cannot be.
  Cases solve(const Clauses& clauses);
  Cases solve(const Clauses& clauses, Cases cases);

  /// For a case with `values`: those that meet the rest of it.
  std::vector<const Json*> valid_values(const Case& rules);

  /// What a string's characters or a number's text must match.
  Automaton language(const Case& rules);

  /// The properties that a case names, in the schema's order.
  static std::vector<std::string_view> named_properties(const Case& rules);
  bool allows_name(const Case& rules, std::string_view name);

  /// `matches` says whether the property's name matches a pattern. An unlisted property has no `name`.
  Clauses property_clauses(const Case& rules, std::optional<std::string_view> name,
                           const std::function<bool(const std::string& pattern)>& matches);
  Clauses property_clauses(const Case& rules, std::string_view name);

  /// From this place on, the same clauses apply to every item.
  static size_t first_plain_item(const Case& rules);
  static Clauses item_clauses(const Case& rules, size_t index);

  const Automaton& pattern(const std::string& source);

 private:
  friend class KeywordReader;

  /// Narrows a case by a clause.
  Cases narrow(Case rules, Clause clause);
  Cases narrow(Cases cases, Clause clause);

  /// Drops cases that can be shown to have no value.
  Cases pruned(Cases cases);
  bool seems_possible(const Case& rules);
  bool seems_satisfiable(const Clauses& clauses);

  bool is_valid(const Json& value, const Clauses& clauses);
  bool meets(const Json& value, const Case& rules);
  bool items_meet(const Json& array, const Case& rules);
  bool properties_meet(const Json& object, const Case& rules);

  /// Keeps an automaton for as long as the solver lives. Equal keys must mean equal automata.
  const Automaton& automaton(const std::string& key, const std::function<Automaton()>& make);
  void spend(size_t amount);

  SchemaDocument document_;
  std::map<std::string, Automaton> automata_;
  std::map<Clauses, bool> satisfiable_;
  size_t work_ = 0;
  int depth_ = 0;
  int probe_depth_ = 0;
};

}  // namespace norma::grammar
