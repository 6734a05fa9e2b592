#include "grammar/regex.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "grammar/regex_syntax.h"

namespace norma::grammar {
namespace {

/// Thompson's construction, followed by the removal of empty moves.
///
/// A lookahead is an automaton for the rest of the text, which from then on runs beside the main one. `$` is
/// the lookahead that only the empty text satisfies.
class RegexCompiler {
 public:
  /// `work` is shared with the lookaheads, which may nest.
  explicit RegexCompiler(size_t& work) : work_(work) {}

  enum class Ends { both_fixed, start_fixed, both_free };

  Automaton compile(const RegexNode& node, Ends ends, bool at_start) {
    uint32_t entry = add({});
    if (ends != Ends::both_fixed) entry = emit(any_text_, entry);
    entry = emit(node, entry);
    if (ends == Ends::both_free) entry = emit(any_text_, entry);
    return Automaton::explore(Thread{entry, at_start, {}}, [&](const Thread& thread, const auto& add_edge) {
      return follow(thread, add_edge);
    });
  }

 private:
  static constexpr uint32_t kAccepting = 0;

  /// Matches a character or an assertion, if it has a node, and goes on to any of `next`.
  struct Step {
    const RegexNode* node = nullptr;
    std::vector<uint32_t> next = {};
  };

  /// The states of the lookaheads that are under way.
  using Watchers = std::set<std::pair<const Automaton*, uint32_t>>;

  struct Thread {
    uint32_t step;
    bool at_start;
    Watchers watchers;

    auto operator<=>(const Thread&) const = default;
  };

  uint32_t add(Step step) {
    steps_.push_back(std::move(step));
    return steps_.size() - 1;
  }

  /// The step that matches `node` and goes on to `next`.
  uint32_t emit(const RegexNode& node, uint32_t next) {
    Automaton::spend(work_, 1);
    if (const Bounds* times = std::get_if<Bounds>(&node.kind))
      return emit_repeat(node.parts[0], *times, next);
    if (std::holds_alternative<RegexNode::Sequence>(node.kind)) {
      for (const RegexNode& part : std::views::reverse(node.parts)) next = emit(part, next);
      return next;
    }
    if (!std::holds_alternative<RegexNode::Choice>(node.kind)) return add({&node, {next}});
    Step fork;
    for (const RegexNode& part : node.parts) fork.next.push_back(emit(part, next));
    return add(std::move(fork));
  }

  uint32_t emit_repeat(const RegexNode& part, Bounds times, uint32_t next) {
    uint32_t entry = next;
    if (times.max == kUnbounded) {
      entry = add({});
      const uint32_t body = emit(part, entry);
      steps_[entry].next = {body, next};
    } else {
      for (uint32_t i = times.min; i < times.max; ++i) entry = add({.next = {emit(part, entry), next}});
    }
    for (uint32_t i = 0; i < times.min; ++i) entry = emit(part, entry);
    return entry;
  }

  const Automaton& lookahead(const RegexNode& node, bool at_start) {
    if (!lookaheads_.contains({&node, at_start})) {
      Automaton rest = RegexCompiler(work_).compile(node.parts[0], Ends::start_fixed, at_start);
      const bool is_negative = std::get<RegexNode::Lookahead>(node.kind).is_negative;
      lookaheads_.emplace(std::pair(&node, at_start), is_negative ? ~rest : std::move(rest));
    }
    return lookaheads_.at({&node, at_start});
  }

  /// Adds the edges for the characters that `start` can reach by empty moves, and says whether it accepts.
  template <class AddEdge>
  bool follow(const Thread& start, const AddEdge& add_edge) {
    bool accepts = false;
    std::set<Thread> seen{start};
    for (std::vector<Thread> pending{start}; !pending.empty();) {
      Thread thread = std::move(pending.back());
      pending.pop_back();
      Automaton::spend(work_, 1 + thread.watchers.size());
      const Step& step = steps_[thread.step];
      if (thread.step == kAccepting) {
        accepts |=
            std::ranges::all_of(thread.watchers, [](auto at) { return (*at.first)[at.second].accepts; });
      } else if (const CharSet* set = step.node ? std::get_if<CharSet>(&step.node->kind) : nullptr) {
        for (auto& [on, watchers] : advance(thread.watchers, *set))
          add_edge(on, {step.next[0], false, std::move(watchers)});
      } else if (!step.node || pass_assertion(*step.node, thread)) {
        for (const uint32_t next : step.next) {
          thread.step = next;
          if (seen.insert(thread).second) pending.push_back(thread);
        }
      }
    }
    return accepts;
  }

  bool pass_assertion(const RegexNode& node, Thread& thread) {
    if (std::holds_alternative<RegexNode::Start>(node.kind)) return thread.at_start;
    const bool is_end = std::holds_alternative<RegexNode::End>(node.kind);
    thread.watchers.emplace(is_end ? &empty_text_ : &lookahead(node, thread.at_start), 0);
    return true;
  }

  /// The ways for all watchers to take one character of `set`.
  std::vector<std::pair<CharSet, Watchers>> advance(const Watchers& watchers, const CharSet& set) {
    std::vector<std::pair<CharSet, Watchers>> ways{{set, {}}};
    for (const auto& [automaton, state] : watchers) {
      for (const auto& [on, moved] : std::exchange(ways, {})) {
        for (const Automaton::Edge& edge : (*automaton)[state].edges) {
          Automaton::spend(work_, 1);
          if (CharSet both = on & edge.on; !both.empty())
            ways.emplace_back(std::move(both), moved).second.emplace(automaton, edge.to);
        }
      }
    }
    return ways;
  }

  size_t& work_;
  const RegexNode any_text_{Bounds(), {{CharSet::all()}}};
  const Automaton empty_text_ = Automaton::one_of({""});
  std::vector<Step> steps_;
  std::map<std::pair<const RegexNode*, bool>, Automaton> lookaheads_;
};

}  // namespace

Automaton regex_automaton(std::string_view pattern, RegexScope scope) {
  using enum RegexCompiler::Ends;
  size_t work = 0;
  return RegexCompiler(work).compile(parse_regex(pattern),
                                     scope == RegexScope::anywhere ? both_free : both_fixed, true);
}

Symbol regex(Builder& builder, std::string_view pattern) {
  return builder.network(
      regex_automaton(pattern).to_network([&](const CharSet& set) { return builder.character(set); }));
}

}  // namespace norma::grammar
