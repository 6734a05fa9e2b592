#include "plan/partition.h"

#include <algorithm>
#include <map>
#include <set>

namespace norma::plan {
namespace {

bool is_placed(const Node& node) {
  const Traits traits = node.traits();
  return traits.stage != Traits::Stage::Source && !traits.is_cache;
}

/// Gathers nodes into segments. Each place has one that is open, until another place reads from it. They are
/// numbered as they close, so each reads only from earlier ones.
class Grouping {
 public:
  Grouping(const Plan& plan, std::span<const size_t> places) : plan_(plan), group_of_(plan.size()) {
    for (NodeId id = 0; id < plan.size(); ++id) {
      if (is_placed(plan.nodes[id])) add(id, places[id]);
    }
    if (groups_.empty()) groups_.push_back({places.front()});
    for (size_t group = 0; group < groups_.size(); ++group) close(group);
  }

  /// The place of each segment.
  const std::vector<size_t>& places() const { return closed_places_; }

  std::optional<size_t> segment_of(NodeId id) const {
    return group_of_[id] ? groups_[*group_of_[id]].segment : std::nullopt;
  }

 private:
  struct Group {
    size_t place;
    std::optional<size_t> segment = {};
    bool multiplies = false;
    std::set<size_t> follows = {};  // The places that it reads from, however indirectly.
  };

  /// A cache is filled by whichever segment reads it.
  void find_sources(NodeId id, std::vector<size_t>& sources) const {
    for (const NodeId input : plan_.nodes[id].inputs) {
      if (const auto group = group_of_[input]) {
        sources.push_back(*group);
      } else {
        find_sources(input, sources);
      }
    }
  }

  /// Whether a group has work that can be done while `source` answers an earlier one of its place.
  bool could_run_beside(const Group& group, size_t source) const {
    const Group& other = groups_[source];
    return group.multiplies && !other.segment && other.place != group.place &&
           other.follows.contains(group.place);
  }

  void add(NodeId id, size_t place) {
    std::vector<size_t> sources;
    find_sources(id, sources);
    const auto last = last_at_.find(place);
    const bool joins = last != last_at_.end() && !groups_[last->second].segment &&
                       std::ranges::none_of(sources, [&](size_t source) {
                         return could_run_beside(groups_[last->second], source);
                       });
    for (const size_t source : sources) {
      if (groups_[source].place != place) close(source);
    }
    if (!joins) {
      if (last != last_at_.end()) close(last->second);
      last_at_[place] = groups_.size();
      groups_.push_back({place});
    }
    const size_t own = last_at_[place];
    for (const size_t source : sources) {
      if (source == own) continue;
      groups_[own].follows.insert(groups_[source].follows.begin(), groups_[source].follows.end());
      groups_[own].follows.insert(groups_[source].place);
    }
    groups_[own].multiplies |= plan_.nodes[id].traits().weights != nullptr;
    group_of_[id] = own;
  }

  void close(size_t group) {
    if (groups_[group].segment) return;
    groups_[group].segment = closed_places_.size();
    closed_places_.push_back(groups_[group].place);
  }

  const Plan& plan_;
  std::vector<Group> groups_;
  std::vector<std::optional<size_t>> group_of_;
  std::map<size_t, size_t> last_at_;  // By place.
  std::vector<size_t> closed_places_;
};

class Cutter {
 public:
  Cutter(const Plan& plan, std::span<const size_t> places) : plan_(plan), homes_(plan.size()) {
    const Grouping grouping(plan, places);
    for (const size_t place : grouping.places()) cut_.segments.push_back({place, without_nodes(plan)});
    for (NodeId id = 0; id < plan.size(); ++id) homes_[id] = grouping.segment_of(id);
    copies_.resize(cut_.segments.size());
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
    const bool has_two_entries = node.traits().is_cache && node.inputs.front() != node.inputs.back();
    for (NodeId& input : node.inputs)
      input = has_two_entries && &input == node.inputs.data() ? keys_in(segment, input)
                                                              : value_in(segment, input);
    return copies_[segment][id] = cut_.segments[segment].plan.add(std::move(node));
  }

  /// How a cache is kept depends on how its keys are joined, so each segment that has it joins them again.
  NodeId keys_in(size_t segment, NodeId id) {
    if (homes_[id] == segment || !std::holds_alternative<Rearrange>(plan_.nodes[id].op))
      return value_in(segment, id);
    Node joined = plan_.nodes[id];
    for (NodeId& input : joined.inputs) input = value_in(segment, input);
    return cut_.segments[segment].plan.add(std::move(joined));
  }

  Input add_input(size_t segment, const std::string& name, Port source) {
    Partition::Segment& taker = cut_.segments[segment];
    taker.plan.inputs.push_back(name);
    taker.sources.push_back(source);
    return {taker.sources.size() - 1};
  }

  Port add_output(size_t segment, Output output) {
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

Plan without_nodes(const Plan& plan) {
  return {.vocabulary_size = plan.vocabulary_size,
          .file = plan.file,
          .context = plan.context,
          .is_prefix_lm = plan.is_prefix_lm,
          .needs_f32_keys = plan.needs_f32_keys,
          .sees_images_whole = plan.sees_images_whole,
          .own_weights = plan.own_weights};
}

Partition partition(const Plan& plan, std::span<const size_t> places, std::vector<Device*> devices) {
  Partition cut = Cutter(plan, places).run();
  cut.devices = std::move(devices);
  return cut;
}

Partition partition(const Plan& plan, const Placement& placement) {
  std::vector<size_t> places(plan.size());
  std::vector<Device*> devices;
  for (NodeId id = 0; id < plan.size(); ++id) {
    if (!is_placed(plan.nodes[id])) continue;
    Device* device = &placement(id);
    places[id] = std::ranges::find(devices, device) - devices.begin();
    if (places[id] == devices.size()) devices.push_back(device);
  }
  if (devices.empty()) devices.push_back(&placement(0));
  return partition(plan, places, std::move(devices));
}

Plan Partition::share_of(const Device& device) const {
  Plan share = without_nodes(segments.front().plan);
  for (const Segment& segment : segments) {
    if (devices[segment.place] != &device) continue;
    const NodeId first = share.size();
    for (Node node : segment.plan.nodes) {
      for (NodeId& input : node.inputs) input += first;
      share.add(std::move(node));
    }
  }
  return share;
}

Footprint Partition::footprint_at(size_t place, const BackendOptions& options) const {
  Footprint all{};
  for (const Segment& segment : segments) {
    if (segment.place == place) all.add(devices[place]->footprint(segment.plan, options));
  }
  return all;
}

}  // namespace norma::plan
