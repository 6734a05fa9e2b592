#include "engine/loading/layout.h"

#include <algorithm>

#include "plan/experts.h"

namespace norma::engine {
namespace {

using Moves = std::vector<std::optional<size_t>>;  // For each node, its place if that may not be its layer's.

/// Moves the blocks of experts that go to the host whole, and returns those that are divided.
std::vector<plan::Division> move_experts(const plan::Plan& plan, const Layout& layout,
                                         const std::vector<int>& layers, Moves& moves) {
  std::vector<plan::Division> divisions;
  for (plan::ExpertBlock& block : expert_blocks(plan)) {
    const Layout::Layer& layer = layout.layers[layers[block.nodes.back()]];
    if (layer.place == host_place || layer.experts >= block.count) continue;
    const bool is_overridden =
        std::ranges::any_of(block.nodes, [&](plan::NodeId id) { return moves[id].has_value(); });
    if (layer.experts > 0 && block.can_be_divided && !is_overridden) {
      divisions.push_back({std::move(block), layer.experts});
      continue;
    }
    for (const plan::NodeId id : block.nodes) {
      if (plan.nodes[id].traits().weights != nullptr && !moves[id]) moves[id] = host_place;
    }
  }
  return divisions;
}

/// A row op whose inputs have all moved to one place goes with them, and so does a sum of experts.
void move_followers(const plan::Plan& plan, Moves& moves) {
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const plan::Node& node = plan.nodes[id];
    if (node.traits().stage != plan::Traits::Stage::Row || node.traits().is_cache) continue;
    const std::optional<size_t> first = moves[node.inputs.front()];
    const auto is_with_first = [&](plan::NodeId input) {
      return moves[input] == first || plan.nodes[input].traits().stage == plan::Traits::Stage::Source;
    };
    if (std::holds_alternative<plan::MixExperts>(node.op) || std::ranges::all_of(node.inputs, is_with_first))
      moves[id] = first;
  }
}

plan::Partition cut_by(const plan::Plan& plan, const Layout& layout, const PlacementOptions& options,
                       bool asks_for_support) {
  std::vector<size_t> places(plan.size(), host_place);
  if (!layout.uses_gpu()) return partition(plan, places, layout.devices);
  const std::vector<int> layers = layers_of_nodes(plan, layout.layers.size());
  Moves moves = overridden_places(plan, options, layout.devices.size() - 1);
  const std::vector<plan::Division> divisions = move_experts(plan, layout, layers, moves);
  move_followers(plan, moves);
  for (plan::NodeId id = 0; id < plan.size(); ++id)
    places[id] = moves[id].value_or(layout.layers[layers[id]].place);

  std::optional<plan::Plan> divided;
  if (!divisions.empty()) divided = with_experts_divided(plan, divisions, host_place, places);
  const plan::Plan& whole = divided ? *divided : plan;
  for (plan::NodeId id = 0; id < whole.size() && asks_for_support; ++id) {
    if (!layout.devices[places[id]]->supports(whole.nodes[id].op)) places[id] = host_place;
  }
  return partition(whole, places, layout.devices);
}

}  // namespace

Layout Layout::whole(const plan::Plan& plan, std::vector<plan::Device*> devices, size_t place) {
  int count = 1;
  for (const plan::Node& node : plan.nodes) count = std::max(count, node.layer.value_or(0) + 1);
  return {std::move(devices), std::vector<Layer>(count + 1, {place})};
}

bool Layout::uses(size_t place) const { return std::ranges::count(layers, place, &Layer::place) > 0; }

bool Layout::uses_gpu() const {
  return std::ranges::any_of(layers, [](const Layer& layer) { return layer.place != host_place; });
}

std::vector<int> layers_of_nodes(const plan::Plan& plan, size_t count) {
  plan::NodeId head = plan.size();
  while (head > 0 && !plan.nodes[head - 1].layer) --head;
  std::vector<int> layers(plan.size(), static_cast<int>(count) - 1);
  for (plan::NodeId id = 0; id < head; ++id)
    layers[id] = plan.nodes[id].layer.value_or(id > 0 ? layers[id - 1] : 0);
  return layers;
}

plan::Partition arranged(const plan::Plan& plan, const Layout& layout, const PlacementOptions& options) {
  return cut_by(plan, layout, options, true);
}

plan::Plan meant_for(size_t place, const plan::Plan& plan, const Layout& layout,
                     const PlacementOptions& options) {
  return cut_by(plan, layout, options, false).share_of(*layout.devices[place]);
}

plan::Partition split_by_layers(const plan::Plan& plan, int layers, plan::Device& host, plan::Device& gpu) {
  Layout layout = Layout::whole(plan, {&host, &gpu}, 1);
  const int count = static_cast<int>(layout.layers.size());
  const int on_host = &host == &gpu || layers == 0 ? count : layers < 0 ? 0 : count - 1 - layers;
  for (int layer = 0; layer < on_host; ++layer) layout.layers[layer].place = host_place;
  return arranged(plan, layout, {});
}

}  // namespace norma::engine
