#include "grammar/json_schema.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "grammar/json_syntax.h"
#include "grammar/schema_solver.h"

namespace norma::grammar {
namespace {

/// Turns the cases of a schema into grammar.
class SchemaCompiler {
 public:
  SchemaCompiler(Builder& builder, const Json& document, const JsonOptions& options)
      : builder_(builder), options_(options), syntax_(builder, options), solver_(document) {}

  Symbol compile(const Json& schema) {
    const Symbol whole = any_case({{&schema}}, options_.bare_string_end);
    for (; !undefined_.empty(); undefined_.pop_front()) {
      const auto& [clauses, symbol] = *undefined_.front();
      builder_.define(symbol, any_case(clauses, ""));
    }
    return whole;
  }

 private:
  /// Equal clauses get one symbol, which is what ends a recursion.
  Symbol value(const Clauses& clauses) {
    const auto [entry, is_new] = values_.try_emplace(clauses);
    if (is_new) {
      entry->second = builder_.declare("value");
      undefined_.push_back(&*entry);
    }
    return entry->second;
  }

  bool is_closed(const Case& rules) const {
    const auto any_has = [&](std::string_view keyword) {
      return std::ranges::any_of(rules.shapes,
                                 [&](const Json* shape) { return find_member(*shape, keyword); });
    };
    return options_.only_listed_properties && rules.kind == JsonKind::object && any_has("properties") &&
           !any_has("additionalProperties") && !any_has("patternProperties");
  }

  Symbol any_case(const Clauses& clauses, std::string_view bare_end) {
    Cases cases = solver_.solve(clauses);
    const bool means_object =
        std::ranges::any_of(cases, [&](const Case& one) { return !one.is_typed && is_closed(one); });
    std::vector<Symbol> options;
    for (const Case& rules : cases) {
      if (means_object && !rules.is_typed && rules.kind != JsonKind::object) continue;
      if (!rules.unenforced.empty()) refuse_keyword(rules.unenforced);
      const bool is_bare = rules.kind == JsonKind::string && !bare_end.empty();
      if (!rules.values) {
        options.push_back(is_bare ? syntax_.bare(solver_.language(rules), rules.size, bare_end)
                                  : open_case(rules));
        continue;
      }
      for (const Json* one : solver_.valid_values(rules))
        options.push_back(is_bare ? builder_.literal(one->get<std::string_view>()) : constant(*one));
    }
    return builder_.choice(options);
  }

  Symbol open_case(const Case& rules) {
    if (!rules.excluded.empty())
      refuse_keyword("'const' or 'enum' of arrays or objects under 'not', 'oneOf' or 'if'");
    if (rules.kind == JsonKind::object) return syntax_.object(builder_.network(members(rules)));
    if (rules.kind == JsonKind::array) return syntax_.array(builder_.network(items(rules)));
    if (rules.kind == JsonKind::number && rules.languages.empty() && !rules.is_whole)
      return syntax_.any_number();
    const auto [entry, is_new] =
        scalars_.try_emplace({rules.kind, rules.languages, rules.size.min, rules.size.max, rules.is_whole});
    if (is_new) {
      const Automaton language = solver_.language(rules);
      entry->second = rules.kind == JsonKind::string ? syntax_.string(language, rules.size)
                                                     : syntax_.number(language, rules.size);
    }
    return entry->second;
  }

  Symbol constant(const Json& json) {
    if (json.is_string()) return syntax_.string(json.get<std::string_view>());
    if (!json.is_structured()) return builder_.literal(json.dump());
    std::vector<Symbol> elements;
    for (auto part = json.begin(); part != json.end(); ++part) {
      const Symbol content = constant(*part);
      elements.push_back(syntax_.element(
          json.is_array() ? content : syntax_.member(syntax_.key(part.key()), content), elements.empty()));
    }
    const Symbol all = builder_.sequence(elements);
    return json.is_array() ? syntax_.array(all) : syntax_.object(all);
  }

  /// A state is a place in the array, and how many items so far the census has counted.
  Network items(const Case& rules) {
    if (rules.has_unique_items && rules.size.max > 1) return unique_items(rules);
    const Case::Census census = rules.censuses.empty() ? Case::Census() : rules.censuses[0];
    const bool is_capped = census.count.max != kUnbounded;
    const uint32_t most_counted = is_capped ? census.count.max : census.count.min;
    const uint32_t last_place = std::max<size_t>(SchemaSolver::first_plain_item(rules), 1);
    if (rules.censuses.size() > 1 || most_counted * uint64_t{last_place} > 100'000)
      refuse_keyword("'contains'");

    Network network{.steps = rules.size};
    const auto state = [&](uint32_t place, uint32_t counted) {
      return std::min(place, last_place) * (most_counted + 1) + counted;
    };
    for (uint32_t place = 0; place <= last_place; ++place) {
      const auto item = [&](bool has_verdict, bool verdict) {
        Clauses clauses = SchemaSolver::item_clauses(rules, place);
        if (has_verdict) add_clause(clauses, {census.clause.schema, census.clause.holds == verdict});
        return syntax_.element(value(clauses), place == 0);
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
    return network;
  }

  /// A state is the set of values so far, so the items must come from a short list.
  Network unique_items(const Case& rules) {
    constexpr size_t kMostValues = 12;
    const auto refuse = [&] {
      refuse_keyword(
          fmt::format("'uniqueItems', on items that are not from an enum of up to {},", kMostValues));
    };
    if (!rules.censuses.empty() || SchemaSolver::first_plain_item(rules) > 0) refuse();
    std::vector<const Json*> listed;
    for (const Case& item : solver_.solve(SchemaSolver::item_clauses(rules, 0))) {
      if (!item.values) refuse();
      if (!item.unenforced.empty()) refuse_keyword(item.unenforced);
      for (const Json* one : solver_.valid_values(item)) {
        if (!is_among(*one, listed)) listed.push_back(one);
        if (listed.size() > kMostValues) refuse();
      }
    }
    Network network{.steps = rules.size};
    for (uint32_t used = 0; used < 1U << listed.size(); ++used) network.accepting.push_back(used);
    for (size_t i = 0; i < listed.size(); ++i) {
      const Symbol content = constant(*listed[i]);
      const Symbol later = syntax_.element(content, false);
      for (const uint32_t used : network.accepting) {
        if ((used >> i & 1) == 0)
          network.edges.push_back({used, used == 0 ? syntax_.element(content, true) : later, used | 1U << i});
      }
    }
    return network;
  }

  /// Before named property i, the state is 2i if nothing has been written and 2i + 1 otherwise.
  Network members(const Case& rules) {
    const std::vector<std::string_view> names = SchemaSolver::named_properties(rules);
    const std::set<std::string_view> required(rules.required.begin(), rules.required.end());
    Network network{.steps = rules.size};
    uint32_t state = 0;
    const auto add_member = [&](Symbol member, uint32_t to) {
      network.edges.push_back({state, syntax_.element(member, true), to});
      network.edges.push_back({state + 1, syntax_.element(member, false), to});
    };
    const Symbol nothing = builder_.literal("");
    for (const std::string_view name : names) {
      if (solver_.allows_name(rules, name))
        add_member(syntax_.member(syntax_.key(name), value(solver_.property_clauses(rules, name))),
                   state + 3);
      for (const uint32_t from : {state, state + 1}) {
        if (!required.contains(name)) network.edges.push_back({from, nothing, from + 2});
      }
      state += 2;
    }
    network.accepting = {state, state + 1, state + 2};
    if (is_closed(rules)) return network;

    // Unlisted names may repeat, so no more than one of them can be trusted to count towards a minimum.
    const std::vector<Symbol> unlisted = unlisted_members(rules, names);
    if (!unlisted.empty() && rules.size.min > names.size() + 1)
      refuse_keyword("'minProperties', on unlisted properties,");
    add_member(builder_.choice(unlisted), rules.size.min > required.size() + 1 ? state + 2 : state + 1);
    return network;
  }

  /// Names that match the same `patternProperties` have the same clauses.
  struct NameGroup {
    Automaton names;
    std::set<std::string> patterns;
  };

  std::vector<NameGroup> name_groups(const Case& rules, const std::vector<std::string_view>& listed) {
    constexpr size_t kMostGroups = 256;
    std::vector<NameGroup> groups{{~Automaton::one_of(listed), {}}};
    for (const Json* shape : rules.shapes) {
      for (const auto& member : members_at(*shape, "patternProperties")) {
        const Automaton& matching = solver_.pattern(member.first);
        const Automaton others = ~matching;
        for (NameGroup& group : std::exchange(groups, {})) {
          groups.push_back({group.names & others, group.patterns});
          group.patterns.insert(member.first);
          groups.push_back({group.names & matching, std::move(group.patterns)});
        }
        std::erase_if(groups, [](const NameGroup& group) { return !group.names.shortest(); });
        if (groups.size() > kMostGroups) refuse_keyword("'patternProperties', with so many that overlap,");
      }
    }
    return groups;
  }

  std::vector<Symbol> unlisted_members(const Case& rules, const std::vector<std::string_view>& listed) {
    std::vector<Symbol> options;
    for (const NameGroup& group : name_groups(rules, listed)) {
      const Clauses clauses = solver_.property_clauses(
          rules, std::nullopt, [&](const std::string& source) { return group.patterns.contains(source); });
      if (solver_.solve(clauses).empty()) continue;
      for (const Case& name : solver_.solve(rules.name_clauses, {{JsonKind::string}})) {
        if (!name.unenforced.empty()) refuse_keyword(name.unenforced);
        options.push_back(
            syntax_.member(syntax_.key(group.names & solver_.language(name), name.size), value(clauses)));
      }
    }
    return options;
  }

  using ScalarRules = std::tuple<JsonKind, std::vector<const Automaton*>, uint32_t, uint32_t, bool>;

  Builder& builder_;
  const JsonOptions& options_;
  JsonSyntax syntax_;
  SchemaSolver solver_;
  std::map<Clauses, Symbol> values_;
  std::deque<const std::pair<const Clauses, Symbol>*> undefined_;
  std::map<ScalarRules, Symbol> scalars_;
};

}  // namespace

Symbol json_value(Builder& builder, const Json& schema, const JsonOptions& options) {
  return SchemaCompiler(builder, options.document ? *options.document : schema, options).compile(schema);
}

Symbol json_value_from_text(Builder& builder, std::string_view schema, const JsonOptions& options) {
  return json_value(builder, parse_schema(schema), options);
}

}  // namespace norma::grammar
