// What each keyword of JSON Schema does to a case, both where it holds and where it must not.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "grammar/regex/regex.h"
#include "grammar/schema/decimals.h"
#include "grammar/schema/schema_solver.h"
#include "grammar/schema/string_formats.h"

namespace norma::grammar {

/// What a keyword's value must be.
struct ValueForm {
  std::string_view description;
  bool (*fits)(const Json&);
};

namespace {

bool is_list_of_names(const Json& value) {
  return value.array() &&
         std::ranges::all_of(*value.array(), [](const Json& name) { return name.string() != nullptr; });
}

constexpr ValueForm any_value{"", [](const Json&) { return true; }};
constexpr ValueForm flag_value{"true or false", [](const Json& value) { return value.boolean() != nullptr; }};
constexpr ValueForm text_value{"a string", [](const Json& value) { return value.string() != nullptr; }};
constexpr ValueForm list_value{"an array", [](const Json& value) { return value.array() != nullptr; }};
constexpr ValueForm map_value{"an object", [](const Json& value) { return value.object() != nullptr; }};
constexpr ValueForm names_value{"an array of strings", is_list_of_names};
constexpr ValueForm types_value{"a string or an array of strings",
                                [](const Json& value) { return value.string() || is_list_of_names(value); }};
constexpr ValueForm number_value{
    "a number", [](const Json& value) { return value.number() && std::isfinite(*value.number()); }};
constexpr ValueForm limit_value{
    "a number", [](const Json& value) { return value.boolean() || number_value.fits(value); }};
constexpr ValueForm factor_value{
    "a positive number", [](const Json& value) { return number_value.fits(value) && *value.number() > 0; }};
constexpr ValueForm count_value{"a whole number, 0 or more", [](const Json& value) {
                                  return value.number() && *value.number() >= 0 &&
                                         std::fmod(*value.number(), 1) == 0;
                                }};

/// A larger count than this is as good as none.
uint32_t count_of(const Json& value) {
  return static_cast<uint32_t>(std::min<double>(*value.number(), INT32_MAX));
}

bool accepts_anything(const Json& schema) {
  return is_flag(schema, true) || (schema.object() && schema.object()->empty());
}

/// A constant that a schema demands, of the value itself or of one of its properties.
struct SchemaTag {
  std::optional<std::string_view> property = {};
  const Json* constant = nullptr;

  bool contradicts(const SchemaTag& other) const {
    return constant && other.constant && property == other.property &&
           !same_value(*constant, *other.constant);
  }
};

bool lists_name(const Array& names, std::string_view name) {
  return std::ranges::any_of(names,
                             [&](const Json& entry) { return entry.string() && *entry.string() == name; });
}

SchemaTag tag_of(const Json& schema, JsonKind kind) {
  if (const Json* constant = schema.find("const")) return {std::nullopt, constant};
  const Json* required = schema.find("required");
  if (kind != JsonKind::object || !required || !required->array()) return {};
  for (const auto& [name, property] : members_at(schema, "properties")) {
    const Json* constant = property.find("const");
    if (constant && lists_name(*required->array(), name)) return {name, constant};
  }
  return {};
}

/// In the solver's steps.
size_t cost_of_copying(const Case& rules) {
  const size_t listed = rules.required.size() + rules.property_clauses.size() + rules.languages.size() +
                        (rules.values ? rules.values->size() : 0);
  return listed / 16 + (rules.excluded.size() + rules.relaxations.size()) / 4;
}

Cases just(Case rules) {
  Cases cases;
  cases.push_back(std::move(rules));
  return cases;
}

}  // namespace

/// Applies one keyword of one schema to one case.
class KeywordReader {
 public:
  static constexpr int choices = 2;

  /// Each leaves the case as it was if it throws.
  struct Keyword {
    std::optional<JsonKind> applies_to;
    const ValueForm& form;
    Cases (KeywordReader::*read)();
    /// The type goes first, as it rules most cases out, and choices last, as they copy the case.
    int turn = 1;
  };

  static const Keyword* find(std::string_view name);

  Cases read(const Keyword& keyword) {
    if (keyword.turn == choices && !solver.makes_choices_) return relaxed("the schema has too many cases");
    try {
      if (!keyword.form.fits(value))
        fail("the schema's '{}' must be {}, not {}", name, keyword.form.description, shown(value));
      return (this->*keyword.read)();
    } catch (const TooManyCases&) {
      throw;
    } catch (const Unenforceable& error) {
      return relaxed(error.what());
    } catch (const Error& error) {
      if (!solver.forgives_mistakes_) throw;
      return relaxed(error.what());
    }
  }

  SchemaSolver& solver;
  const Json& schema;
  std::string_view name;
  const Json& value;
  bool holds;
  Case rules;

 private:
  Cases done() { return just(std::move(rules)); }
  Cases settled(bool is_true) { return is_true == holds ? done() : Cases(); }

  Cases relaxed(std::string reason) {
    rules.relaxations.push_back({name, std::move(reason)});
    return done();
  }

  Cases unenforced() { return relaxed(holds ? "" : "it would have to fail, under 'not', 'oneOf' or 'if'"); }

  Cases in_language(const std::string& key, const std::function<Automaton()>& make, bool inside) {
    const Automaton& language = solver.automaton(key, make);
    const Automaton* meant = inside ? &language : &solver.automaton("not " + key, [&] { return ~language; });
    if (std::ranges::count(rules.languages, meant, &Case::Language::automaton) == 0)
      rules.languages.push_back({meant, name});
    return done();
  }

  Cases type() {
    // OpenAPI 3.0's way to add null, which the tools that are made from such a description keep.
    const Json* nullable = schema.find("nullable");
    if (rules.kind == JsonKind::null && nullable && is_flag(*nullable, true)) return settled(true);
    static const std::map<std::string_view, JsonKind> kinds = {
        {"object", JsonKind::object}, {"array", JsonKind::array},    {"string", JsonKind::string},
        {"number", JsonKind::number}, {"integer", JsonKind::number}, {"boolean", JsonKind::boolean},
        {"null", JsonKind::null}};
    bool has_all = false;
    bool has_integers = false;
    for (const Json& entry : value.string() ? std::span(&value, 1) : elements_of(value)) {
      const auto kind = kinds.find(*entry.string());
      if (kind == kinds.end()) fail("the schema's type {} is unknown", shown(entry));
      if (kind->second == rules.kind) (kind->first == "integer" ? has_integers : has_all) = true;
    }
    return has_integers && !has_all ? multiple_of_number(1) : settled(has_all);
  }

  Cases listed_values() {
    std::vector<const Json*> listed;
    for (const Json& entry : name == "const" ? std::span(&value, 1) : elements_of(value)) {
      if (kind_of(entry) == rules.kind) listed.push_back(&entry);
    }
    solver.spend((listed.size() + (rules.values ? rules.values->size() : 0)) / 16);
    if (listed.empty()) return settled(false);
    if (!holds) return none_of_values(listed);
    if (rules.values) {
      const ValueSet earlier(rules.values->begin(), rules.values->end());
      std::erase_if(listed, [&](const Json* entry) { return !earlier.contains(entry); });
    }
    rules.values = std::move(listed);
    return rules.values->empty() ? Cases() : done();
  }

  Cases none_of_values(const std::vector<const Json*>& listed) {
    if (rules.values || (rules.kind != JsonKind::string && rules.kind != JsonKind::number)) {
      rules.excluded.insert(listed.begin(), listed.end());
      return done();
    }
    rules.range.reset();
    const auto make = [&] {
      std::vector<std::string_view> texts;
      Automaton others = Automaton::any_text();
      for (const Json* entry : listed) {
        if (entry->string()) {
          texts.push_back(*entry->string());
        } else {
          const auto number = number_of(*entry);
          others = others & ~(~decimals_above(number, true) & ~decimals_below(number, true));
        }
      }
      return others & Automaton::none_of(texts);
    };
    return in_language(
        fmt::format("values {} {}", static_cast<const void*>(&value), static_cast<int>(rules.kind)), make,
        true);
  }

  Cases size_limit() {
    const uint32_t count = count_of(value);
    if (name.starts_with("min") == holds) {
      rules.size.min = std::max(rules.size.min, holds ? count : count + 1);
    } else {
      if (!holds && count == 0) return {};
      rules.size.max = std::min(rules.size.max, holds ? count : count - 1);
    }
    return done();
  }

  Cases number_limit() {
    // In draft 4, the exclusive keywords are flags on the others.
    if (value.boolean()) return settled(true);
    const bool is_minimum = name.ends_with("inimum");
    const Json* flag = schema.find(is_minimum ? "exclusiveMinimum" : "exclusiveMaximum");
    const bool is_above = is_minimum == holds;
    const bool exclusive = (name.starts_with("exclusive") || (flag && is_flag(*flag, true))) == holds;
    const auto bound = number_of(value);
    if (const Number last = exclusive ? next_number(bound, is_above ? 1 : -1) : bound;
        rules.range && is_above) {
      rules.range->lowest = std::max(rules.range->lowest, last);
    } else if (rules.range) {
      rules.range->highest = std::min(rules.range->highest, last);
    }
    const auto make = [&] {
      return is_above ? decimals_above(bound, exclusive) : decimals_below(bound, exclusive);
    };
    return in_language(fmt::format("limit {} {} {}", is_above, exclusive, decimal_text(bound)), make, true);
  }

  Cases multiple_of() { return multiple_of_number(number_of(value)); }

  Cases multiple_of_number(Number factor) {
    constexpr uint32_t digits_that_a_double_keeps = 15;
    if (holds && factor.is_whole()) {
      rules.is_whole = true;
      if (factor == 1) return done();
    } else {
      rules.size.max = digits_that_a_double_keeps + 1;
    }
    rules.range.reset();
    return in_language("multiple " + decimal_text(factor), [&] { return decimal_multiples(factor); }, holds);
  }

  Cases pattern() {
    const std::string& source = *value.string();
    return in_language("match " + source, [&] { return solver.pattern(source); }, holds);
  }

  Cases format() {
    const std::optional<StringFormat> known = string_format(*value.string());
    if (!known) return settled(true);
    if (holds) rules.size.max = std::min(rules.size.max, known->longest);
    return in_language("format " + *value.string(), [&] { return regex_automaton(known->pattern); }, holds);
  }

  Cases add_shape() {
    if (rules.shapes.empty() || rules.shapes.back() != &schema) rules.shapes.push_back(&schema);
    return done();
  }

  Case without(std::string_view property) const {
    static const Json nothing = false;
    Case changed = rules;
    changed.property_clauses.emplace_back(property, Clause{&nothing});
    return changed;
  }

  Case with(std::string_view property) const {
    Case changed = rules;
    changed.required.push_back(property);
    return changed;
  }

  Cases properties() {
    if (holds) return add_shape();
    Cases cases;
    for (const auto& [property, subschema] : members_of(value))
      cases.emplace_back(with(property)).property_clauses.emplace_back(property, Clause{&subschema, false});
    return cases;
  }

  Cases other_properties() {
    if (holds) return add_shape();
    Cases cases;
    const auto add = [&](const Json& broken, const std::string* pattern) {
      if (!accepts_anything(broken))
        cases.emplace_back(rules).witnesses.push_back({&schema, &broken, pattern});
    };
    if (name == "additionalProperties") {
      add(value, nullptr);
    } else {
      for (const auto& [pattern, subschema] : members_of(value)) add(subschema, &pattern);
    }
    return cases;
  }

  Cases pattern_properties() {
    for (const Member& member : members_of(value)) solver.pattern(member.key);
    return other_properties();
  }

  Cases property_names() {
    if (!holds) return solver.solve({{&value, false}}, {{JsonKind::string}}).empty() ? Cases() : unenforced();
    rules.name_clauses.push_back({&value});
    return done();
  }

  Cases required() {
    Cases cases;
    for (const Json& entry : elements_of(value)) {
      if (holds) {
        rules.required.push_back(*entry.string());
        if (name == "required") rules.listed_as_required.push_back(rules.required.back());
      } else {
        cases.push_back(without(*entry.string()));
      }
    }
    return holds ? done() : cases;
  }

  /// Each entry says that a property is absent, or else something follows.
  Cases dependencies() {
    const auto follows = [&](Case present, const Json& what) {
      if (!is_list_of_names(what)) return solver.narrow(std::move(present), {&what, holds});
      return KeywordReader{solver, schema, name, what, holds, std::move(present)}.required();
    };
    Cases cases = holds ? just(rules) : Cases();
    for (const auto& [property, what] : members_of(value)) {
      if (!holds) {
        append(cases, follows(with(property), what));
        continue;
      }
      for (Case& so_far : std::exchange(cases, {})) {
        const KeywordReader next{solver, schema, name, value, holds, std::move(so_far)};
        cases.push_back(next.without(property));
        append(cases, follows(next.with(property), what));
      }
      cases = solver.pruned(std::move(cases));
    }
    return cases;
  }

  Cases items() {
    if (holds) return add_shape();
    const auto [prefix, others] = item_schemas(schema);
    if (&value == others) {
      rules.censuses.push_back({{others, false}, {.min = 1}, prefix ? size_of(*prefix) : 0});
      return accepts_anything(value) ? Cases() : done();
    }
    Cases cases;
    for (uint32_t i = 0; &value == prefix && i < size_of(value); ++i) {
      Case& changed = cases.emplace_back(rules);
      changed.size.min = std::max(changed.size.min, i + 1);
      changed.item_clauses.emplace_back(i, Clause{&elements_of(value)[i], false});
    }
    return cases;
  }

  Cases contains() {
    const auto count_at = [&](std::string_view keyword, uint32_t fallback) {
      const Json* count = schema.find(keyword);
      if (count && !count_value.fits(*count))
        fail("the schema's '{}' must be {}", keyword, count_value.description);
      return count ? count_of(*count) : fallback;
    };
    const Bounds count{count_at("minContains", 1), count_at("maxContains", unbounded)};
    Cases cases;
    const auto add = [&](Bounds bounds) { cases.emplace_back(rules).censuses.push_back({{&value}, bounds}); };
    if (holds) add(count);
    if (!holds && count.min > 0) add({.max = count.min - 1});
    if (!holds && count.max != unbounded) add({.min = count.max + 1});
    return cases;
  }

  Cases unique_items() {
    if (is_flag(value, false)) return settled(true);
    rules.has_unique_items |= holds;
    return holds ? done() : unenforced();
  }

  Cases unevaluated() { return accepts_anything(value) ? settled(true) : unenforced(); }

  Cases reference() { return solver.narrow(rules, {&solver.document_.resolve(value), holds}); }
  Cases negation() { return solver.narrow(rules, {&value, !holds}); }
  Cases all_of() { return holds ? every_option() : some_option(); }
  Cases any_of() { return holds ? some_option() : every_option(); }

  Cases every_option() {
    Cases cases = just(rules);
    for (const Json& option : elements_of(value)) cases = solver.narrow(std::move(cases), {&option, holds});
    return cases;
  }

  Cases some_option() {
    Cases cases;
    for (const Json& option : elements_of(value)) append(cases, solver.narrow(rules, {&option, holds}));
    return cases;
  }

  /// Options seldom overlap, and only those that may are negated.
  Cases one_of() {
    Cases cases = holds ? Cases() : every_option();
    const Array& options = *value.array();
    // Options are compared in pairs, and most long lists are told apart by their tags alone.
    std::vector<SchemaTag> tags;
    tags.reserve(options.size());
    for (const Json& option : options) tags.push_back(tag_of(option, rules.kind));
    for (size_t one = 0; one < options.size(); ++one) {
      Cases chosen = solver.pruned(solver.narrow(rules, {&options[one]}));
      if (!chosen.empty()) solver.spend(options.size() / 32);
      for (size_t other = 0; other < options.size() && !chosen.empty(); ++other) {
        if (other == one || tags[one].contradicts(tags[other])) continue;
        Cases both = solver.pruned(solver.narrow(chosen, {&options[other]}));
        if (!holds) {
          append(cases, std::move(both));
        } else if (!both.empty()) {
          chosen = solver.pruned(solver.narrow(std::move(chosen), {&options[other], false}));
        }
      }
      if (holds) append(cases, std::move(chosen));
    }
    return cases;
  }

  Cases conditional() {
    static const Json anything = true;
    Cases cases;
    for (const bool condition : {true, false}) {
      const Json* branch = schema.find(condition ? "then" : "else");
      append(cases,
             solver.narrow(solver.narrow(rules, {&value, condition}), {branch ? branch : &anything, holds}));
    }
    return solver.pruned(std::move(cases));
  }
};

const KeywordReader::Keyword* KeywordReader::find(std::string_view name) {
  using enum JsonKind;
  using Reader = KeywordReader;
  static const std::unordered_map<std::string_view, Keyword> keywords = {
      {"type", {{}, types_value, &Reader::type, 0}},
      {"const", {{}, any_value, &Reader::listed_values}},
      {"enum", {{}, list_value, &Reader::listed_values}},
      {"$ref", {{}, text_value, &Reader::reference}},
      {"$dynamicRef", {{}, any_value, &Reader::unenforced}},
      {"$recursiveRef", {{}, any_value, &Reader::unenforced}},
      {"allOf", {{}, list_value, &Reader::all_of}},
      {"anyOf", {{}, list_value, &Reader::any_of, choices}},
      {"oneOf", {{}, list_value, &Reader::one_of, choices}},
      {"not", {{}, any_value, &Reader::negation, choices}},
      {"if", {{}, any_value, &Reader::conditional, choices}},

      {"minimum", {number, number_value, &Reader::number_limit}},
      {"maximum", {number, number_value, &Reader::number_limit}},
      {"exclusiveMinimum", {number, limit_value, &Reader::number_limit}},
      {"exclusiveMaximum", {number, limit_value, &Reader::number_limit}},
      {"multipleOf", {number, factor_value, &Reader::multiple_of}},

      {"minLength", {string, count_value, &Reader::size_limit}},
      {"maxLength", {string, count_value, &Reader::size_limit}},
      {"pattern", {string, text_value, &Reader::pattern}},
      {"format", {string, text_value, &Reader::format}},

      {"minItems", {array, count_value, &Reader::size_limit}},
      {"maxItems", {array, count_value, &Reader::size_limit}},
      {"prefixItems", {array, list_value, &Reader::items}},
      {"items", {array, any_value, &Reader::items}},
      {"additionalItems", {array, any_value, &Reader::items}},
      {"contains", {array, any_value, &Reader::contains}},
      {"uniqueItems", {array, flag_value, &Reader::unique_items}},
      {"unevaluatedItems", {array, any_value, &Reader::unevaluated}},

      {"minProperties", {object, count_value, &Reader::size_limit}},
      {"maxProperties", {object, count_value, &Reader::size_limit}},
      {"properties", {object, map_value, &Reader::properties}},
      {"patternProperties", {object, map_value, &Reader::pattern_properties}},
      {"additionalProperties", {object, any_value, &Reader::other_properties}},
      {"propertyNames", {object, any_value, &Reader::property_names}},
      {"required", {object, names_value, &Reader::required}},
      {"dependencies", {object, map_value, &Reader::dependencies, choices}},
      {"dependentRequired", {object, map_value, &Reader::dependencies, choices}},
      {"dependentSchemas", {object, map_value, &Reader::dependencies, choices}},
      {"unevaluatedProperties", {object, any_value, &Reader::unevaluated}},
  };
  const auto found = keywords.find(name);
  return found == keywords.end() ? nullptr : &found->second;
}

Cases SchemaSolver::narrow(Case rules, Clause clause) {
  const Json& schema = *clause.schema;
  spend(1 + cost_of_copying(rules));
  if (schema.boolean()) return *schema.boolean() == clause.holds ? just(std::move(rules)) : Cases();
  if (!schema.object()) {
    std::string mistake = fmt::format("a schema must be an object or a boolean, not {}", shown(schema));
    if (!forgives_mistakes_) throw Error(mistake);
    rules.relaxations.push_back({"type", std::move(mistake)});
    return just(std::move(rules));
  }
  if (depth_ >= SchemaDocument::deepest)
    fail("the schema's $ref goes round in a circle, or over {} deep", SchemaDocument::deepest);
  const Override deeper(depth_, depth_ + 1);

  // A schema holds if all of its keywords do, and fails if any does.
  const JsonKind kind = rules.kind;
  Cases cases = clause.holds ? just(rules) : Cases();
  for (int turn = 0; turn <= KeywordReader::choices; ++turn) {
    for (const auto& [name, value] : members_of(schema)) {
      const KeywordReader::Keyword* keyword = KeywordReader::find(name);
      if (!keyword || keyword->turn != turn || keyword->applies_to.value_or(kind) != kind) continue;
      for (Case& one : clause.holds ? std::exchange(cases, {}) : just(rules))
        append(cases, KeywordReader{*this, schema, name, value, clause.holds, std::move(one)}.read(*keyword));
    }
    // A value of another type fails the schema whatever else it says.
    if (!clause.holds && !cases.empty() && turn == 0 && kind != JsonKind::number) break;
  }
  return cases;
}

}  // namespace norma::grammar
