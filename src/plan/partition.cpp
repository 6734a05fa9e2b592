#include "plan/partition.h"

#include <algorithm>
#include <map>

namespace norma::plan {
namespace {

Plan without_nodes(const Plan& plan) {
  return {.vocabulary_size = plan.vocabulary_size,
          .file = plan.file,
          .context = plan.context,
          .is_prefix_lm = plan.is_prefix_lm,
          .needs_f32_keys = plan.needs_f32_keys,
          .sees_images_whole = plan.sees_images_whole,
          .own_weights = plan.own_weights};
}

class Cutter {
 public:
  Cutter(const Plan& plan, const Placement& placement) : plan_(plan), homes_(plan.size()) {
    std::vector<Partition::Segment>& segments = cut_.segments;
    for (NodeId id = 0; id < plan.size(); ++id) {
      const Traits traits = plan.nodes[id].traits();
      if (traits.stage == Traits::Stage::Source || traits.is_cache) continue;
      Device* device = &placement(id);
      if (segments.empty() || segments.back().device != device)
        segments.push_back({device, without_nodes(plan)});
      homes_[id] = segments.size() - 1;
    }
    if (segments.empty()) segments.push_back({&placement(0), without_nodes(plan)});
    copies_.resize(segments.size());
  }

  Partition run() && {
    if (cut_.segments.size() == 1) return uncut();
    for (NodeId id = 0; id < plan_.size(); ++id) {
      if (const auto home = homes_[id]) value_in(*home, id);
    }
    for (const Output& output : plan_.outputs)
      cut_.outputs.push_back(add_output(homes_[output.node].value_or(cut_.segments.size() - 1), output));
    return std::move(cut_);
  }

 private:
  Partition uncut() {
    Partition::Segment& only = cut_.segments.front();
    only.plan = plan_;
    for (size_t port = 0; port < plan_.inputs.size(); ++port) only.sources.push_back({std::nullopt, port});
    for (size_t port = 0; port < plan_.outputs.size(); ++port) cut_.outputs.push_back({0, port});
    return std::move(cut_);
  }

  /// A node's id in a segment, which computes it or takes it in.
  NodeId value_in(size_t segment, NodeId id) {
    if (const auto known = copies_[segment].find(id); known != copies_[segment].end()) return known->second;
    Node node = plan_.nodes[id];
    if (const auto home = homes_[id]; home && *home != segment) {
      node.op = add_input(segment, node.name, add_output(*home, {node.name, id, Rows::All}));
      node.inputs.clear();
    } else if (const auto* given = std::get_if<Input>(&node.op)) {
      node.op = add_input(segment, plan_.inputs[given->port], {std::nullopt, given->port});
    }
    for (NodeId& input : node.inputs) input = value_in(segment, input);
    return copies_[segment][id] = cut_.segments[segment].plan.add(std::move(node));
  }

  Input add_input(size_t segment, const std::string& name, Partition::Port source) {
    Partition::Segment& taker = cut_.segments[segment];
    taker.plan.inputs.push_back(name);
    taker.sources.push_back(source);
    return {taker.sources.size() - 1};
  }

  Partition::Port add_output(size_t segment, Output output) {
    output.node = value_in(segment, output.node);
    std::vector<Output>& outputs = cut_.segments[segment].plan.outputs;
    auto same = std::ranges::find(outputs, output);
    if (same == outputs.end()) same = outputs.insert(same, std::move(output));
    return {segment, static_cast<size_t>(same - outputs.begin())};
  }

  const Plan& plan_;
  std::vector<std::optional<size_t>> homes_;      // The segment of each node that is placed.
  std::vector<std::map<NodeId, NodeId>> copies_;  // For each segment, its ids of the plan's nodes.
  Partition cut_;
};

}  // namespace

Partition partition(const Plan& plan, const Placement& placement) { return Cutter(plan, placement).run(); }

Plan Partition::share_of(const Device& device) const {
  Plan share = without_nodes(segments.front().plan);
  for (const Segment& segment : segments) {
    if (segment.device != &device) continue;
    const NodeId first = share.size();
    for (Node node : segment.plan.nodes) {
      for (NodeId& input : node.inputs) input += first;
      share.add(std::move(node));
    }
  }
  return share;
}

NodeId start_of_last_layers(const Plan& plan, int layers) {
  int count = 0;
  for (const Node& node : plan.nodes) count = std::max(count, node.layer.value_or(-1) + 1);
  if (layers >= count) return 0;
  const auto start =
      std::ranges::find_if(plan.nodes, [&](const Node& node) { return node.layer >= count - layers; });
  return static_cast<NodeId>(start - plan.nodes.begin());
}

}  // namespace norma::plan
