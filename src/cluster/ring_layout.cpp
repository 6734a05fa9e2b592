#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"
#include "cluster/ring.h"

namespace norma::cluster {
namespace {

struct Layer {
  plan::NodeId first;
  double bytes;
};

/// The head counts as one, and so does each turn of a layer that runs again.
std::vector<Layer> layers_in_turn(const plan::Plan& plan) {
  std::vector<Layer> layers = {{0, 0}};
  std::optional<int> current;
  for (plan::NodeId id = 0; id < plan.size(); ++id) {
    const plan::Node& node = plan.nodes[id];
    if (node.layer != current && layers.back().bytes > 0) layers.push_back({id, 0});
    current = node.layer;
    if (const plan::Matrix* matrix = node.traits().weights)
      layers.back().bytes += static_cast<double>(matrix->bytes());
  }
  if (layers.size() > 1 && layers.back().bytes == 0) layers.pop_back();
  return layers;
}

/// For each node, its segment. Each gets at least one layer.
std::vector<size_t> segments_of_nodes(const plan::Plan& plan, std::span<const uint64_t> memory) {
  const std::vector<Layer> layers = layers_in_turn(plan);
  const auto ranks = static_cast<int>(memory.size());
  if (layers.size() < memory.size())
    fail("the model has only {} layers with its head, which {} ranks cannot share", layers.size(), ranks);
  double bytes_left = 0;
  for (const Layer& layer : layers) bytes_left += layer.bytes;
  double memory_left = std::reduce(memory.begin(), memory.end(), 1.0);

  std::vector<size_t> segments(plan.size());
  size_t next = 0;
  for (size_t segment = 0; segment < memory.size(); ++segment) {
    std::fill(segments.begin() + layers[next].first, segments.end(), segment);
    const auto own_memory = static_cast<double>(memory[rank_at(segment, ranks)]);
    const double share = bytes_left * own_memory / memory_left;
    const size_t end = layers.size() - (memory.size() - 1 - segment);
    double taken = layers[next++].bytes;
    for (; next < end && taken + layers[next].bytes / 2 < share; ++next) taken += layers[next].bytes;
    bytes_left -= taken;
    memory_left -= own_memory;
  }
  return segments;
}

/// Rank 0 then computes every output, if only by copying it.
plan::Plan with_outputs_last(plan::Plan plan, std::vector<size_t>& segments) {
  const size_t last = segments.back();
  for (plan::Output& output : plan.outputs) {
    if (segments[output.node] == last) continue;
    const int width = plan.nodes[output.node].width;
    output.node = plan.add({output.name, plan::Rearrange{{{0, 0, width}}}, {output.node}, width});
    segments.push_back(last);
  }
  return plan;
}

}  // namespace

Ring ring_for(const plan::Plan& plan, std::span<const uint64_t> memory_by_rank) {
  if (is_encoder_decoder(plan)) fail("a model with an encoder and a decoder cannot be shared among ranks");
  std::vector<size_t> places = segments_of_nodes(plan, memory_by_rank);
  const plan::Plan whole = with_outputs_last(plan, places);
  Ring ring{.partition = partition(whole, places)};
  const std::vector<plan::Partition::Segment>& segments = ring.partition.segments;
  std::vector<int> input_widths = pipeline_for(ring.partition, 1).input_widths;

  std::vector<plan::Port> carried;
  carried.reserve(input_widths.size());
  for (size_t port = 0; port < input_widths.size(); ++port) carried.push_back({std::nullopt, port});
  const auto width_of = [&](plan::Port port) {
    return port.segment ? segments[*port.segment].plan.output_width(port.index) : input_widths[port.index];
  };
  for (size_t segment = 0; segment + 1 < segments.size(); ++segment) {
    Wiring& wiring = ring.wirings.emplace_back(Wiring{.arriving = carried.size()});
    for (const plan::Port source : segments[segment].sources)
      wiring.sources.push_back(std::ranges::find(carried, source) - carried.begin());
    for (size_t port = 0; port < segments[segment].plan.outputs.size(); ++port)
      carried.push_back({segment, port});
    std::ranges::transform(carried, std::back_inserter(wiring.widths), width_of);

    std::set<plan::Port> needed;
    for (size_t later = segment + 1; later < segments.size(); ++later) {
      for (const plan::Port source : segments[later].sources) {
        if (source.segment || later + 1 < segments.size())
          needed.insert(source);  // Rank 0 has the plan's own.
      }
    }
    for (size_t i = 0; i < carried.size(); ++i) {
      if (needed.contains(carried[i])) wiring.passed.push_back(i);
    }
    std::erase_if(carried, [&](plan::Port port) { return !needed.contains(port); });
  }
  ring.returning = std::move(carried);
  return ring;
}

}  // namespace norma::cluster
