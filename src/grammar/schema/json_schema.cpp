#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "grammar/schema/schema_compiler.h"

namespace norma::grammar {
namespace {

constexpr size_t longest_path = 200;
constexpr size_t most_notices = 16;

}  // namespace

SchemaCompiler::SchemaCompiler(Builder& builder, const Json& schema, const JsonOptions& options)
    : builder_(builder),
      schema_(schema),
      options_(options),
      syntax_(builder, options),
      solver_(schema, options.is_arguments && !options.is_strict) {}

Symbol SchemaCompiler::compile() {
  static const Json an_object = Object{{"type", "object"}};
  Clauses clauses{{&schema_}};
  if (options_.is_arguments) clauses.insert(clauses.begin(), {&an_object});
  const Symbol whole = value(clauses, "", Form::outermost);
  for (; !pending_.empty(); pending_.pop_front()) define(pending_.front());
  for (const std::string& notice : notices_) builder_.add_notice(notice);
  return whole;
}

Symbol SchemaCompiler::value(const Clauses& clauses, std::string_view step, Form form) {
  const auto [entry, is_new] = values_.try_emplace({clauses, form});
  if (is_new) {
    entry->second = builder_.declare("value");
    const bool has_dot = !path_.empty() && step != "[]";
    pending_.push_back(
        {clauses, form, entry->second, (path_ + (has_dot ? "." : "")).append(step).substr(0, longest_path)});
  }
  return entry->second;
}

void SchemaCompiler::define(const Pending& pending) try {
  path_ = pending.path;
  std::vector<Symbol> options;
  try {
    if (syntax_.elements() && pending.form == Form::inner) options = empty_containers(pending.clauses);
    options.push_back(any_case(solver_.solve(pending.clauses), pending.form));
  } catch (const TooManyCases&) {
    if (options_.is_strict) throw;
    options.push_back(any_case(solver_.solve_without_choices(pending.clauses), pending.form));
  }
  builder_.define(pending.symbol, options.size() == 1 ? options[0] : builder_.choice(options));
} catch (const SchemaError&) {
  throw;
} catch (const Error& error) {
  if (path_.empty() && !options_.is_arguments) throw;
  throw SchemaError(fmt::format("{}{}: {}", options_.subject,
                                path_.empty() ? "" : fmt::format(", at '{}'", printable(path_, longest_path)),
                                error.what()));
}

std::vector<Symbol> SchemaCompiler::empty_containers(const Clauses& clauses) {
  std::vector<Symbol> valid;
  for (const Json& empty : {Json(Array()), Json(Object())}) {
    if (solver_.is_valid(empty, clauses)) valid.push_back(builder_.literal(empty.text()));
  }
  return valid;
}

void SchemaCompiler::relax(const Relaxation& relaxation) {
  std::string message =
      fmt::format("{}{}: the keyword '{}' cannot be enforced{}{}", options_.subject,
                  path_.empty() ? "" : fmt::format(", at '{}'", printable(path_, longest_path)),
                  relaxation.keyword, relaxation.reason.empty() ? "" : ": ", relaxation.reason);
  if (options_.is_strict) throw SchemaError(message);
  if (notices_.size() < most_notices) notices_.insert(std::move(message));
}

Symbol SchemaCompiler::any_case(const Cases& cases, Form form) {
  std::vector<Symbol> options;
  solver_.take_relaxations();  // Those were met in trying other cases and deeper values.
  for (const Case& rules : cases) {
    if (form == (rules.kind == JsonKind::string ? Form::not_string : Form::bare_string)) continue;
    if (rules.values) {
      for (const Json* one : solver_.valid_values(rules)) options.push_back(constant(*one, form));
    } else if (rules.kind == JsonKind::object || rules.kind == JsonKind::array) {
      if (!rules.excluded.empty())
        relax({"enum", "an array or an object would have to differ from a constant"});
      options.push_back(rules.kind == JsonKind::object ? object(rules, form) : array(rules));
    } else {
      options.push_back(scalar(rules, form == Form::bare_string));
    }
    for (const Relaxation& relaxation : rules.relaxations) relax(relaxation);
    for (const Relaxation& relaxation : solver_.take_relaxations()) relax(relaxation);
  }
  return builder_.choice(options);
}

Symbol SchemaCompiler::scalar(const Case& rules, bool is_bare) {
  if (rules.kind == JsonKind::number && rules.languages.empty() && !rules.is_whole)
    return syntax_.any_number();
  const ScalarRules key{rules.kind, rules.languages, rules.size.min, rules.size.max, rules.is_whole, is_bare};
  if (const auto known = scalars_.find(key); known != scalars_.end()) return known->second;
  const Automaton language = solver_.language(rules);
  if (rules.kind == JsonKind::number)
    return scalars_[key] = syntax_.number(language, rules.size, rules.is_whole ? std::nullopt : rules.range);
  const auto string = [&](const Automaton& content) {
    return is_bare ? syntax_.bare_string(content, rules.size) : syntax_.string(content, rules.size);
  };
  try {
    return scalars_[key] = string(language);
  } catch (const TooComplex& error) {
    relax({"pattern", error.what()});
    return string(Automaton::any_text());
  }
}

Symbol SchemaCompiler::constant(const Json& json, Form form) {
  if (form == Form::bare_string) return syntax_.bare_string(*json.string());
  if (json.object()) return constant_object(json, form);
  if (!json.array()) return syntax_.constant(json);
  std::vector<Symbol> items;
  for (const Json& item : *json.array())
    items.push_back(syntax_.item(constant(item, Form::inner), items.empty(), false));
  return syntax_.array(builder_.sequence(items), false);
}

/// An early item must not be able to use up a value that a later one needs.
bool SchemaCompiler::can_be_unique(const Case& rules, const Case::Census& census) {
  const bool items_differ = SchemaSolver::first_plain_item(rules) > 0 || census.count.max != unbounded;
  if (!items_differ || (rules.size.min <= 1 && census.count.min == 0)) return true;
  relax({"uniqueItems", "items that have different schemas are required"});
  return false;
}

bool SchemaCompiler::has_enough_values(const Case& rules) {
  ValueSet values;
  for (const Case& item : solver_.solve(SchemaSolver::item_clauses(rules, 0))) {
    if (!item.values) return true;
    for (const Json* one : solver_.valid_values(item)) {
      if (values.size() < rules.size.min) values.insert(one);
    }
  }
  return values.size() >= rules.size.min;
}

/// A state is a place in the array, and how many items so far the census has counted.
Symbol SchemaCompiler::array(const Case& rules) {
  Case::Census census = rules.censuses.empty() ? Case::Census() : rules.censuses[0];
  const uint32_t last_place = std::max<size_t>(SchemaSolver::first_plain_item(rules), 1);
  const auto most_to_count = [&] {
    return census.count.max != unbounded ? census.count.max : census.count.min;
  };
  if (rules.censuses.size() > 1) relax({"contains", "there is more than one"});
  if (most_to_count() * uint64_t{last_place} > 100'000) {
    relax({"contains", "its count is too large"});
    census = {};
  }
  const bool is_capped = census.count.max != unbounded;
  const uint32_t most_counted = most_to_count();
  const bool is_unique = rules.has_unique_items && rules.size.max > 1 && can_be_unique(rules, census);
  if (is_unique && !has_enough_values(rules)) return builder_.choice({});

  Network network{.steps = rules.size};
  const auto state = [&](uint32_t place, uint32_t counted) {
    return std::min(place, last_place) * (most_counted + 1) + counted;
  };
  for (uint32_t place = 0; place <= last_place; ++place) {
    const auto item = [&](bool has_verdict, bool verdict) {
      Clauses clauses = SchemaSolver::item_clauses(rules, place);
      if (has_verdict) add_clause(clauses, {census.clause.schema, census.clause.holds == verdict});
      return syntax_.item(value(clauses, "[]"), place == 0, is_unique);
    };
    const bool counts = place >= census.from;
    const Symbol passed_over = item(counts && is_capped, false);
    const Symbol counted_in = counts && most_counted > 0 ? item(true, true) : builder_.choice({});
    for (uint32_t counted = 0; counted <= most_counted; ++counted) {
      network.edges.push_back({state(place, counted), passed_over, state(place + 1, counted)});
      if (counted < most_counted)
        network.edges.push_back({state(place, counted), counted_in, state(place + 1, counted + 1)});
      if (counted >= census.count.min) network.accepting.push_back(state(place, counted));
    }
  }
  return syntax_.array(builder_.network(std::move(network)), is_unique);
}

Json parse_schema(std::string_view text) try {
  return Json::parse(text, {.levels = SchemaDocument::deepest, .values = SIZE_MAX});
} catch (const Error& error) {
  fail("the schema is {}", error.what());
}

Symbol json_value(Builder& builder, const Json& schema, const JsonOptions& options) {
  return SchemaCompiler(builder, schema, options).compile();
}

Symbol json_value_from_text(Builder& builder, std::string_view schema, const JsonOptions& options) {
  return json_value(builder, parse_schema(schema), options);
}

}  // namespace norma::grammar
