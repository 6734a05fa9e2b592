#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "grammar/regex/automaton.h"
#include "grammar/schema/decimals.h"
#include "grammar/schema/schema_document.h"
#include "grammar/unenforceable.h"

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

/// A keyword that is let be at one place, so that more values pass there than should.
struct Relaxation {
  std::string_view keyword;
  std::string reason = {};
};

/// The schema as a whole has taken too much work.
class TooManyCases : public Error {
 public:
  using Error::Error;
};

/// One way to satisfy a schema, with no choices left at its top level.
struct Case {
  /// How many items from some place on must satisfy a clause.
  struct Census {
    Clause clause = {};
    Bounds count = {};
    size_t from = 0;
  };

  struct Language {
    const Automaton* automaton;
    std::string_view keyword;

    auto operator<=>(const Language&) const = default;
  };

  /// Says that some property breaks a shape's `additionalProperties`, or else one of its `patternProperties`.
  struct Witness {
    const Json* shape;
    const Json* broken;
    const std::string* pattern = nullptr;
  };

  JsonKind kind;
  /// If set, the value is one of these.
  std::optional<std::vector<const Json*>> values = {};
  ValueSet excluded = {};
  /// Of a string's characters, a number's digits, an array's items or an object's properties.
  Bounds size = {};
  /// A string's characters, or a number's decimal text, match them all.
  std::vector<Language> languages = {};
  bool is_whole = false;
  /// Set while a number's languages say no more than this.
  std::optional<NumberRange> range = NumberRange();

  /// The schemas that say what an object's properties or an array's items are.
  std::vector<const Json*> shapes = {};
  std::vector<std::string_view> required = {};
  /// Those of them that a `required` keyword lists, and that do not just follow from a condition.
  std::vector<std::string_view> listed_as_required = {};
  std::vector<Witness> witnesses = {};
  std::vector<std::pair<std::string_view, Clause>> property_clauses = {};
  Clauses name_clauses = {};
  std::vector<std::pair<size_t, Clause>> item_clauses = {};
  std::vector<Census> censuses = {};
  bool has_unique_items = false;

  /// They matter only if the case is possible otherwise.
  std::vector<Relaxation> relaxations = {};
};

using Cases = std::vector<Case>;

void append(Cases& cases, Cases more);

/// Works out what a schema asks of a value, one level at a time.
class SchemaSolver {
 public:
  using NameTest = std::function<bool(const std::string& pattern)>;

  static constexpr size_t work_limit = 1 << 21;

  /// If it `forgives_mistakes`, a keyword that makes no sense is relaxed and is no Error.
  SchemaSolver(const Json& document, bool forgives_mistakes, size_t most_work = work_limit)
      : document_(document),
        forgives_mistakes_(forgives_mistakes),
        most_work_(most_work),
        next_grant_(most_work / 4) {}

  /// The ways to satisfy `clauses`, less those that plainly cannot be.
  Cases solve(const Clauses& clauses);
  Cases solve(const Clauses& clauses, Cases cases);

  /// For use after TooManyCases. Relaxes the keywords that make choices, and grants a little more work.
  Cases solve_without_choices(const Clauses& clauses);

  bool is_valid(const Json& value, const Clauses& clauses);

  /// What has been relaxed in finding values valid and languages, since the last call.
  std::vector<Relaxation> take_relaxations() { return std::exchange(relaxations_, {}); }

  /// For a case with `values`: those that meet the rest of it.
  std::vector<const Json*> valid_values(const Case& rules);

  /// What a string's characters or a number's text must match.
  Automaton language(const Case& rules);

  /// The properties that a case names, in the schema's order.
  static std::vector<std::string_view> named_properties(const Case& rules);
  bool allows_name(const Case& rules, std::string_view name);

  /// `matches` says whether the property's name matches a pattern. An unlisted property has no `name`.
  Clauses property_clauses(const Case& rules, std::optional<std::string_view> name, const NameTest& matches);
  Clauses property_clauses(const Case& rules, std::string_view name);
  NameTest name_test(std::string_view name);
  /// Of `patternProperties`. Null if it cannot be enforced.
  const Automaton* name_pattern(const std::string& source);

  /// Whether such a property is one that the witness speaks of.
  bool concerns(const Case::Witness& witness, std::optional<std::string_view> name, const NameTest& matches);

  /// From this place on, the same clauses apply to every item.
  static size_t first_plain_item(const Case& rules);
  static Clauses item_clauses(const Case& rules, size_t index);

  const Automaton& pattern(const std::string& source);

 private:
  friend class KeywordReader;

  /// Gives a member another value to the end of a scope.
  template <class T>
  class Override {
   public:
    Override(T& member, T value) : member_(member), before_(std::exchange(member, value)) {}
    Override(const Override&) = delete;
    Override& operator=(const Override&) = delete;
    ~Override() { member_ = before_; }

   private:
    T& member_;
    T before_;
  };

  /// Narrows a case by a clause.
  Cases narrow(Case rules, Clause clause);
  Cases narrow(Cases cases, Clause clause);

  /// Drops cases that can be shown to have no value.
  Cases pruned(Cases cases);
  bool seems_possible(const Case& rules);
  bool seems_satisfiable(const Clauses& clauses);

  bool is_additional(const Json& shape, std::optional<std::string_view> name, const NameTest& matches);

  bool meets(const Json& value, const Case& rules);
  bool items_meet(const Array& array, const Case& rules);
  bool properties_meet(const Json& object, const Case& rules);

  /// Keeps an automaton for as long as the solver lives. Equal keys must mean equal automata.
  const Automaton& automaton(const std::string& key, const std::function<Automaton()>& make);
  void spend(size_t amount);

  SchemaDocument document_;
  bool forgives_mistakes_;
  bool makes_choices_ = true;
  size_t most_work_;
  size_t next_grant_;
  std::vector<Relaxation> relaxations_;
  std::map<std::string, std::variant<Automaton, Unenforceable>> automata_;
  std::map<Clauses, bool> satisfiable_;
  size_t work_ = 0;
  int depth_ = 0;
  int probe_depth_ = 0;
};

}  // namespace norma::grammar
