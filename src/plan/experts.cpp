#include "plan/experts.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/partition.h"

namespace norma::plan {
namespace {

bool is_routed_product(const Plan& plan, const Node& node) {
  const auto* op = std::get_if<ExpertMatMul>(&node.op);
  return op != nullptr && plan.input(node, 1).width / 2 < op->weight.count;
}

/// Whether each node's value has a part for each chosen expert.
std::vector<bool> are_by_expert(const Plan& plan) {
  std::vector<bool> marks(plan.size());
  for (NodeId id = 0; id < plan.size(); ++id) {
    const Node& node = plan.nodes[id];
    const bool passes_on = node.traits().stage == Traits::Stage::Row && !node.traits().is_cache &&
                           !std::holds_alternative<MixExperts>(node.op);
    marks[id] =
        is_routed_product(plan, node) ||
        (passes_on && std::ranges::any_of(node.inputs, [&](NodeId input) { return bool{marks[input]}; }));
  }
  return marks;
}

ExpertBlock block_ending_at(const Plan& plan, NodeId mix, const std::vector<bool>& by_expert,
                            const Readers& readers) {
  std::set<NodeId> nodes = {mix, plan.nodes[mix].inputs[0]};
  for (std::vector<NodeId> open = {plan.nodes[mix].inputs[0]}; !open.empty();) {
    const Node& node = plan.nodes[open.back()];
    open.pop_back();
    for (const NodeId input : node.inputs) {
      if (by_expert[input] && nodes.insert(input).second) open.push_back(input);
    }
  }
  ExpertBlock block{.nodes = {nodes.begin(), nodes.end()}, .can_be_divided = true};
  for (const NodeId id : block.nodes) {
    const Node& node = plan.nodes[id];
    if (const auto* op = std::get_if<ExpertMatMul>(&node.op)) {
      if (block.count > 0 && (node.inputs[1] != block.choices || op->weight.count != block.count))
        block.can_be_divided = false;
      block.choices = node.inputs[1];
      block.count = op->weight.count;
      block.used = plan.input(node, 1).width / 2;
    }
    const auto is_within = [&](NodeId reader) { return nodes.contains(reader); };
    if (id != mix && (readers.is_output(id) || !std::ranges::all_of(readers.of(id), is_within)))
      block.can_be_divided = false;
  }
  if (nodes.contains(block.choices) || nodes.contains(plan.nodes[mix].inputs[1]) ||
      plan.input(plan.nodes[mix], 1).width != 2 * block.used)
    block.can_be_divided = false;
  return block;
}

ExpertMatMul some_experts(const ExpertMatMul& all, int first, int count) {
  const auto part_of = [&](const Floats& values) {
    const auto each = std::ssize(values) / all.weight.count;
    return Floats(values.begin() + each * first, values.begin() + each * (first + count));
  };
  Matrix weight = all.weight;
  weight.data = all.weight.row(0, first);
  weight.count = count;
  return {weight, part_of(all.scales), part_of(all.bias)};
}

class Divider {
 public:
  Divider(const Plan& plan, std::span<const size_t> places)
      : old_(plan), old_places_(places), new_(without_nodes(plan)), moved_to_(plan.size()) {
    new_.inputs = plan.inputs;
    new_.outputs = plan.outputs;
  }

  void copy(NodeId id) {
    Node node = old_.nodes[id];
    for (NodeId& input : node.inputs) input = moved_to_[input];
    moved_to_[id] = add(std::move(node), old_places_[id]);
  }

  /// The host's part comes first, so that it starts before the other does.
  void divide(const Division& division, size_t host) {
    const auto& [block, kept] = division;
    const NodeId mix = block.nodes.back();
    Node sum = old_.nodes[mix];
    sum.op = Add{};
    sum.inputs = {add_part(block, kept, block.count - kept, block.count - kept, host),
                  add_part(block, 0, kept, 0, old_places_[mix])};
    moved_to_[mix] = add(std::move(sum), old_places_[mix]);
  }

  Plan finish(std::vector<size_t>& places) && {
    for (Output& output : new_.outputs) output.node = moved_to_[output.node];
    places = std::move(places_);
    return std::move(new_);
  }

 private:
  NodeId add(Node node, size_t place) {
    places_.push_back(place);
    return new_.add(std::move(node));
  }

  /// The choices among `count` experts from `first`. Any other becomes `stand_in`, with no weight.
  NodeId add_choices(const ExpertBlock& block, int first, int count, int stand_in, size_t place) {
    const Node& mix = old_.nodes[block.nodes.back()];
    const auto add_op = [&](Op op, std::vector<NodeId> inputs, int width) {
      return add({mix.name + ".choices", std::move(op), std::move(inputs), width, mix.rows, mix.layer},
                 place);
    };
    Floats numbers(block.count, static_cast<float>(stand_in));
    Floats are_own(block.count, 0);
    for (int i = 0; i < count; ++i) {
      numbers[first + i] = static_cast<float>(i);
      are_own[first + i] = 1;
    }
    const int used = block.used;
    const NodeId chosen = add_op(Rearrange{{{0, 0, used}}}, {moved_to_[block.choices]}, used);
    const NodeId weights = add_op(Rearrange{{{0, used, used}}}, {moved_to_[mix.inputs[1]]}, used);
    const auto looked_up = [&](Floats table) {
      return add_op(Pick{}, {add_op(Constant{std::move(table)}, {}, block.count), chosen}, used);
    };
    const NodeId own = looked_up(std::move(numbers));
    const NodeId own_weights = add_op(Multiply{}, {weights, looked_up(std::move(are_own))}, used);
    return add_op(Rearrange{{{0, 0, used}, {1, 0, used}}}, {own, own_weights}, 2 * used);
  }

  NodeId add_part(const ExpertBlock& block, int first, int count, int stand_in, size_t place) {
    const NodeId choices = add_choices(block, first, count, stand_in, place);
    for (const NodeId id : block.nodes) {
      Node node = old_.nodes[id];
      for (NodeId& input : node.inputs) input = moved_to_[input];
      auto* product = std::get_if<ExpertMatMul>(&node.op);
      if (product != nullptr) *product = some_experts(*product, first, count);
      if (product != nullptr || id == block.nodes.back()) node.inputs[1] = choices;
      moved_to_[id] = add(std::move(node), place);
    }
    return moved_to_[block.nodes.back()];
  }

  const Plan& old_;
  std::span<const size_t> old_places_;
  Plan new_;
  std::vector<size_t> places_;
  std::vector<NodeId> moved_to_;
};

}  // namespace

std::vector<ExpertBlock> expert_blocks(const Plan& plan) {
  const std::vector<bool> by_expert = are_by_expert(plan);
  const Readers readers(plan);
  std::vector<ExpertBlock> blocks;
  for (NodeId id = 0; id < plan.size(); ++id) {
    const Node& node = plan.nodes[id];
    if (std::holds_alternative<MixExperts>(node.op) && by_expert[node.inputs[0]])
      blocks.push_back(block_ending_at(plan, id, by_expert, readers));
  }
  return blocks;
}

Plan with_experts_divided(const Plan& plan, std::span<const Division> divisions, size_t host,
                          std::vector<size_t>& places) {
  std::map<NodeId, const Division*> division_of;
  for (const Division& division : divisions) {
    for (const NodeId id : division.block.nodes) division_of[id] = &division;
  }
  Divider divider(plan, places);
  for (NodeId id = 0; id < plan.size(); ++id) {
    const auto found = division_of.find(id);
    if (found == division_of.end()) {
      divider.copy(id);
    } else if (id == found->second->block.nodes.back()) {
      divider.divide(*found->second, host);
    }
  }
  return std::move(divider).finish(places);
}

}  // namespace norma::plan
