#include "grammar/builder.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "grammar/effort.h"

namespace norma::grammar {
namespace {

/// In edges. This many take a few hundred megabytes at worst.
constexpr uint64_t largest_grammar = 1 << 22;

}  // namespace

Symbol Builder::add(Definition definition, uint64_t size) {
  EffortMeter::spend(size / 4 + 1);
  size_ += size + 4;
  if (size_ > largest_grammar) fail("the grammar is over the limit of {} parts", largest_grammar);
  definitions_.push_back(std::move(definition));
  return Symbol(definitions_.size() - 1);
}

Symbol Builder::network(Network network) {
  // A Rule keeps a number for each state and each step of the minimum.
  const uint64_t size = network.edges.size() + (network.edges.size() + 1) * network.steps.min / 4;
  return add({std::move(network)}, size);
}

Symbol Builder::byte(const ByteSet& set) {
  if (!bytes_.contains(set)) bytes_.emplace(set, add({set}, 0));
  return bytes_.at(set);
}

Symbol Builder::tokens(TokenSet set) {
  for (const Token token : set) tokenizer_.vocabulary().check(token);
  std::ranges::sort(set);
  if (!token_sets_.contains(set)) token_sets_.emplace(set, add({set}, set.size() / 4));
  return token_sets_.at(set);
}

Symbol Builder::literal(std::string_view bytes) {
  std::vector<Symbol> parts;
  for (const uint8_t value : bytes) parts.push_back(byte(ByteSet().set(value)));
  return sequence(parts);
}

Symbol Builder::markup(std::string_view text) {
  std::vector<Symbol> parts;
  size_t done = 0;
  for (const Token token : tokenizer_.encode(text, {.add_special = false})) {
    if (!tokenizer_.vocabulary().is_markup(token)) continue;
    const std::string_view name = tokenizer_.bytes(token);
    const size_t at = text.find(name, done);
    if (at == text.npos) continue;  // The token for unknown text.
    parts.push_back(literal(text.substr(done, at - done)));
    parts.push_back(tokens({token}));
    done = at + name.size();
  }
  parts.push_back(literal(text.substr(done)));
  return sequence(parts);
}

Symbol Builder::character(const CharSet& set) {
  if (const auto known = characters_.find(set); known != characters_.end()) return known->second;
  // Rows that end alike share their states. Each is named by the bytes still to come.
  std::map<RangeRow, uint32_t> states{{{}, 1}};
  std::map<std::pair<uint32_t, uint32_t>, ByteSet> moves;
  for (const RangeRow& row : utf8_rows(set)) {
    uint32_t from = 0;
    for (auto range = row.begin(); range != row.end(); ++range) {
      const uint32_t to = states.try_emplace({range + 1, row.end()}, states.size() + 1).first->second;
      ByteSet& bytes = moves[{from, to}];
      for (char32_t value = range->first; value <= range->last; ++value) bytes.set(value);
      from = to;
    }
  }
  Network result{.accepting = {1}};
  for (const auto& [ends, bytes] : moves) result.edges.push_back({ends.first, byte(bytes), ends.second});
  return characters_[set] = moves.size() == 1 ? result.edges[0].symbol : network(std::move(result));
}

Symbol Builder::sequence(const std::vector<Symbol>& parts) {
  if (parts.size() == 1) return parts[0];
  Network result{.accepting = {static_cast<uint32_t>(parts.size())}};
  for (uint32_t i = 0; i < parts.size(); ++i) result.edges.push_back({i, parts[i], i + 1});
  return network(std::move(result));
}

Symbol Builder::choice(const std::vector<Symbol>& options) {
  if (options.size() == 1) return options[0];
  Network result{.accepting = {1}};
  for (const Symbol option : options) result.edges.push_back({0, option, 1});
  return network(std::move(result));
}

Symbol Builder::optional(Symbol part) { return network({.edges = {{0, part, 1}}, .accepting = {0, 1}}); }

Symbol Builder::repeat(Symbol part, Bounds times) {
  return network({.edges = {{0, part, 0}}, .accepting = {0}, .steps = times});
}

Symbol Builder::in_role(Symbol symbol, Roles roles) {
  if (const auto known = in_roles_.find({symbol, roles}); known != in_roles_.end()) return known->second;
  Definition copy{definitions_.at(static_cast<size_t>(symbol)).body, roles};
  Network* inner = std::get_if<Network>(&copy.body);
  if (!inner) return in_roles_[{symbol, roles}] = add(std::move(copy), 0);
  for (Network::Edge& edge : inner->edges) edge.symbol = in_role(edge.symbol, roles);
  return in_roles_[{symbol, roles}] = network(std::move(*inner));
}

Symbol Builder::declare(std::string name) {
  const Symbol symbol = network({});
  names_.emplace(symbol, std::move(name));
  return symbol;
}

void Builder::define(Symbol declared, Symbol body) {
  definitions_.at(static_cast<size_t>(declared)).body = Network{.edges = {{0, body, 1}}, .accepting = {1}};
}

Grammar Builder::build(Symbol root) {
  const Symbol whole = network({.edges = {{0, root, 1}}, .accepting = {1}});
  return {definitions_, names_, whole, notices_};
}

}  // namespace norma::grammar
