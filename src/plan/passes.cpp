#include "plan/passes.h"

namespace norma::plan {
namespace {

/// Extends `marked` to everything that a marked node depends on.
void mark_ancestors(const Plan& plan, std::vector<bool>& marked) {
  for (NodeId id = plan.output(); id >= 0; --id) {
    if (!marked[id]) continue;
    for (const NodeId input : plan.nodes[id].inputs) marked[input] = true;
  }
}

bool reads_all_rows(const Node& node, size_t input) {
  return std::holds_alternative<FullAttention>(node.op) && input > 0;
}

}  // namespace

Plan ending_at(Plan plan, NodeId output) {
  std::vector<bool> needed(plan.nodes.size());
  needed[output] = true;
  mark_ancestors(plan, needed);

  std::vector<Node> kept;
  std::vector<NodeId> moved_to(plan.nodes.size());
  for (NodeId id = 0; id <= output; ++id) {
    if (!needed[id]) continue;
    moved_to[id] = static_cast<NodeId>(kept.size());
    for (NodeId& input : kept.emplace_back(std::move(plan.nodes[id])).inputs) input = moved_to[input];
  }
  plan.nodes = std::move(kept);
  return plan;
}

Plan exposing(Plan plan, const std::vector<NodeId>& nodes) {
  Rearrange all;
  std::vector<NodeId> inputs;
  int width = 0;
  for (const NodeId id : nodes) {
    const int size = plan.nodes[id].width;
    if (size == 0) continue;
    all.pieces.push_back({static_cast<int>(inputs.size()), 0, size});
    inputs.push_back(id);
    width += size;
  }
  plan.nodes.push_back({"intermediates", std::move(all), std::move(inputs), width});
  const NodeId output = plan.output();
  return ending_at(std::move(plan), output);
}

Plan drop_unwanted_rows(Plan plan) {
  std::vector<bool> needs_all(plan.nodes.size());
  for (NodeId id = 0; id <= plan.output(); ++id) {
    const Node& node = plan.nodes[id];
    needs_all[id] = keeps_state(node.op);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (reads_all_rows(node, i)) needs_all[node.inputs[i]] = true;
    }
  }
  mark_ancestors(plan, needs_all);

  constexpr NodeId none = -1;
  std::vector<Node> nodes;
  std::vector<NodeId> moved_to(plan.nodes.size());
  std::vector<NodeId> wanted_rows(plan.nodes.size(), none);
  const auto wanted_rows_of = [&](NodeId id) {
    const Node& source = nodes[moved_to[id]];
    const bool is_cache = source.width == 0;
    if (!needs_all[id] || is_cache) return moved_to[id];
    if (wanted_rows[id] == none) {
      wanted_rows[id] = static_cast<NodeId>(nodes.size());
      nodes.push_back({source.name, KeepWanted{}, {moved_to[id]}, source.width, Rows::Wanted});
    }
    return wanted_rows[id];
  };
  for (NodeId id = 0; id <= plan.output(); ++id) {
    Node node = std::move(plan.nodes[id]);
    node.rows = needs_all[id] ? Rows::All : Rows::Wanted;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      NodeId& input = node.inputs[i];
      input = needs_all[id] || reads_all_rows(node, i) ? moved_to[input] : wanted_rows_of(input);
    }
    moved_to[id] = static_cast<NodeId>(nodes.size());
    nodes.push_back(std::move(node));
  }
  wanted_rows_of(plan.output());
  plan.nodes = std::move(nodes);
  return plan;
}

}  // namespace norma::plan
