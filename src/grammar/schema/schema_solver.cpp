#include "grammar/schema/schema_solver.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "grammar/effort.h"
#include "grammar/regex/regex.h"
#include "grammar/schema/decimals.h"
#include "text/utf8.h"

namespace norma::grammar {
namespace {

bool within(size_t count, Bounds bounds) { return count >= bounds.min && count <= bounds.max; }

}  // namespace

void add_clause(Clauses& clauses, Clause clause) {
  if (clause.schema && std::ranges::find(clauses, clause) == clauses.end()) clauses.push_back(clause);
}

void append(Cases& cases, Cases more) { std::ranges::move(more, std::back_inserter(cases)); }

void SchemaSolver::spend(size_t amount) {
  EffortMeter::spend(amount);
  work_ += amount;
  if (work_ > most_work_)
    throw TooManyCases("the schema is too complex: its anyOf, oneOf, not and if make too many cases");
}

const Automaton& SchemaSolver::automaton(const std::string& key, const std::function<Automaton()>& make) {
  auto known = automata_.find(key);
  if (known == automata_.end()) {
    try {
      known = automata_.emplace(key, make()).first;
    } catch (const Unenforceable& error) {
      known = automata_.emplace(key, error).first;
    }
  }
  if (const auto* error = std::get_if<Unenforceable>(&known->second)) throw *error;
  return std::get<Automaton>(known->second);
}

const Automaton& SchemaSolver::pattern(const std::string& source) {
  return automaton("pattern " + source, [&] { return regex_automaton(source, RegexScope::anywhere); });
}

Cases SchemaSolver::solve(const Clauses& clauses) {
  static const Json yes = true;
  static const Json no = false;
  static const Json none;
  using enum JsonKind;
  return solve(clauses, {{object}, {array}, {string}, {number}, {boolean, {{&yes, &no}}}, {null, {{&none}}}});
}

Cases SchemaSolver::solve(const Clauses& clauses, Cases cases) {
  for (const Clause clause : clauses) cases = narrow(std::move(cases), clause);
  return pruned(std::move(cases));
}

Cases SchemaSolver::solve_without_choices(const Clauses& clauses) {
  most_work_ = work_ + next_grant_;
  next_grant_ /= 2;
  const Override plain(makes_choices_, false);
  return solve(clauses);
}

Cases SchemaSolver::narrow(Cases cases, Clause clause) {
  Cases narrowed;
  for (Case& rules : cases) append(narrowed, narrow(std::move(rules), clause));
  return narrowed;
}

Cases SchemaSolver::pruned(Cases cases) {
  std::erase_if(cases, [&](const Case& rules) { return !seems_possible(rules); });
  return cases;
}

bool SchemaSolver::seems_possible(const Case& rules) {
  spend(1);
  if (rules.values)
    return std::ranges::any_of(*rules.values, [&](const Json* value) { return meets(*value, rules); });
  if (rules.size.min > rules.size.max) return false;
  if (rules.languages.size() > 1) return language(rules).shortest().has_value();
  if (rules.kind == JsonKind::array && rules.size.min > 0) return seems_satisfiable(item_clauses(rules, 0));
  return std::ranges::all_of(rules.required, [&](std::string_view name) {
    return seems_satisfiable(property_clauses(rules, name));
  });
}

bool SchemaSolver::seems_satisfiable(const Clauses& clauses) {
  constexpr int deepest_probe = 3;
  if (probe_depth_ == deepest_probe) return true;
  // A recursive schema finds this entry while it is being worked out.
  const auto [entry, is_new] = satisfiable_.try_emplace(clauses, true);
  if (is_new) {
    const Override deeper(probe_depth_, probe_depth_ + 1);
    entry->second = !solve(clauses).empty();
  }
  return entry->second;
}

Automaton SchemaSolver::language(const Case& rules) {
  static const Automaton integers = regex_automaton(R"(0|-?[1-9]\d*)");
  static const Automaton decimals = regex_automaton(R"((?!-[0.]*$)-?(0|[1-9]\d*)(\.\d+)?)");
  if (rules.values) {  // Only names come here with values.
    std::vector<std::string_view> texts;
    for (const Json* value : valid_values(rules)) texts.push_back(*value->string());
    return Automaton::one_of(texts);
  }
  Automaton all = rules.kind == JsonKind::string ? Automaton::any_text()
                  : rules.is_whole               ? integers
                                                 : decimals;
  for (const Case::Language& one : rules.languages) {
    try {
      all = all & *one.automaton;
    } catch (const TooComplex& error) {
      relaxations_.push_back({one.keyword, error.what()});
      spend(work_limit / 16);
    }
    spend(2 + all.size() / 8);
  }
  return all;
}

std::vector<const Json*> SchemaSolver::valid_values(const Case& rules) {
  std::vector<const Json*> values = *rules.values;
  std::erase_if(values, [&](const Json* value) { return !meets(*value, rules); });
  return values;
}

bool SchemaSolver::is_valid(const Json& value, const Clauses& clauses) {
  const Cases cases = solve(clauses, {{kind_of(value), {{&value}}}});
  if (std::ranges::any_of(cases, [](const Case& rules) { return rules.relaxations.empty(); })) return true;
  if (!cases.empty())
    relaxations_.insert(relaxations_.end(), cases[0].relaxations.begin(), cases[0].relaxations.end());
  return !cases.empty();
}

bool SchemaSolver::meets(const Json& value, const Case& rules) {
  if (!rules.excluded.empty() && rules.excluded.contains(&value)) return false;
  const auto is_in_languages = [&](std::string_view text) {
    return std::ranges::all_of(rules.languages,
                               [&](const Case::Language& one) { return one.automaton->matches(text); });
  };
  if (value.string()) {
    const std::string& text = *value.string();
    return within(text::characters_of(text).size(), rules.size) && is_in_languages(text);
  }
  if (value.number()) {
    const std::string text = decimal_text(number_of(value));
    return (!rules.is_whole || text.find('.') == text.npos) && is_in_languages(text);
  }
  if (!value.array() && !value.object()) return true;
  return within(size_of(value), rules.size) &&
         (value.array() ? items_meet(*value.array(), rules) : properties_meet(value, rules));
}

bool SchemaSolver::items_meet(const Array& array, const Case& rules) {
  ValueSet seen;
  for (size_t i = 0; i < array.size(); ++i) {
    if (!is_valid(array[i], item_clauses(rules, i))) return false;
    if (rules.has_unique_items && !seen.insert(&array[i]).second) return false;
  }
  return std::ranges::all_of(rules.censuses, [&](const Case::Census& census) {
    size_t count = 0;
    for (size_t i = census.from; i < array.size(); ++i) count += is_valid(array[i], {census.clause}) ? 1 : 0;
    return within(count, census.count);
  });
}

bool SchemaSolver::properties_meet(const Json& object, const Case& rules) {
  for (const auto& [name, value] : members_of(object)) {
    if (!allows_name(rules, name) || !is_valid(value, property_clauses(rules, name))) return false;
  }
  const auto is_borne_out = [&](const Case::Witness& witness) {
    return std::ranges::any_of(members_of(object), [&](const Member& member) {
      return concerns(witness, member.key, name_test(member.key)) &&
             is_valid(member.value, {{witness.broken, false}});
    });
  };
  return std::ranges::all_of(rules.witnesses, is_borne_out) &&
         std::ranges::all_of(rules.required,
                             [&](std::string_view name) { return object.find(name) != nullptr; });
}

std::vector<std::string_view> SchemaSolver::named_properties(const Case& rules) {
  std::vector<std::string_view> names;
  std::set<std::string_view> seen;
  const auto add = [&](std::string_view name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const Json* shape : rules.shapes) {
    for (const Member& member : members_at(*shape, "properties")) add(member.key);
  }
  std::ranges::for_each(rules.required, add);
  for (const Case::Witness& witness : rules.witnesses) {
    for (const Member& member : members_at(*witness.shape, "properties")) add(member.key);
  }
  for (const auto& entry : rules.property_clauses) add(entry.first);
  return names;
}

bool SchemaSolver::allows_name(const Case& rules, std::string_view name) {
  return rules.name_clauses.empty() || is_valid(name, rules.name_clauses);
}

Clauses SchemaSolver::property_clauses(const Case& rules, std::optional<std::string_view> name,
                                       const NameTest& matches) {
  Clauses clauses;
  for (const Json* shape : rules.shapes) {
    const Json* listed = name ? shape->find("properties") : nullptr;
    if (listed) listed = listed->find(*name);
    add_clause(clauses, {listed});
    for (const auto& [source, schema] : members_at(*shape, "patternProperties")) {
      if (matches(source)) add_clause(clauses, {&schema});
    }
    if (is_additional(*shape, name, matches)) add_clause(clauses, {shape->find("additionalProperties")});
  }
  for (const auto& [property, clause] : rules.property_clauses) {
    if (property == name) add_clause(clauses, clause);
  }
  return clauses;
}

Clauses SchemaSolver::property_clauses(const Case& rules, std::string_view name) {
  return property_clauses(rules, name, name_test(name));
}

const Automaton* SchemaSolver::name_pattern(const std::string& source) try {
  return &pattern(source);
} catch (const Error&) {
  return nullptr;  // Its keyword has been relaxed.
}

SchemaSolver::NameTest SchemaSolver::name_test(std::string_view name) {
  return [this, name](const std::string& source) {
    const Automaton* names = name_pattern(source);
    return names && names->matches(name);
  };
}

bool SchemaSolver::is_additional(const Json& shape, std::optional<std::string_view> name,
                                 const NameTest& matches) {
  const Json* listed = shape.find("properties");
  return !(name && listed && listed->find(*name)) &&
         std::ranges::none_of(members_at(shape, "patternProperties"), [&](const Member& member) {
           return !name_pattern(member.key) || matches(member.key);
         });
}

bool SchemaSolver::concerns(const Case::Witness& witness, std::optional<std::string_view> name,
                            const NameTest& matches) {
  return witness.pattern ? matches(*witness.pattern) : is_additional(*witness.shape, name, matches);
}

size_t SchemaSolver::first_plain_item(const Case& rules) {
  size_t first = 0;
  for (const Json* shape : rules.shapes) {
    if (const Json* prefix = item_schemas(*shape).first) first = std::max(first, size_of(*prefix));
  }
  for (const auto& entry : rules.item_clauses) first = std::max(first, entry.first + 1);
  for (const Case::Census& census : rules.censuses) first = std::max(first, census.from);
  return first;
}

Clauses SchemaSolver::item_clauses(const Case& rules, size_t index) {
  Clauses clauses;
  for (const Json* shape : rules.shapes) {
    const auto [prefix, others] = item_schemas(*shape);
    add_clause(clauses, {prefix && index < size_of(*prefix) ? &elements_of(*prefix)[index] : others});
  }
  for (const auto& [place, clause] : rules.item_clauses) {
    if (place == index) add_clause(clauses, clause);
  }
  return clauses;
}

}  // namespace norma::grammar
