#include <algorithm>
#include <set>

#include "plan/experts.h"
#include "plan/partition.h"

namespace norma::plan {
namespace {

/// With fewer tokens, a piece takes about as long as reading the weights, which each piece does again.
int least_piece_of(const Plan& plan) {
  constexpr int tokens_for_a_matrix = 128;
  constexpr int tokens_for_an_expert = 16;
  int least = tokens_for_a_matrix;
  for (const ExpertBlock& block : expert_blocks(plan))
    least = std::max(least, tokens_for_an_expert * block.count / block.used);
  return least;
}

int places_with_state(const Partition& partition) {
  std::set<size_t> places;
  for (const Partition::Segment& segment : partition.segments) {
    if (std::ranges::any_of(segment.plan.nodes, [](const Node& node) { return node.traits().keeps_state(); }))
      places.insert(segment.place);
  }
  return static_cast<int>(places.size());
}

}  // namespace

PipelineStage stage_for(const Partition::Segment& segment) {
  PipelineStage stage{.lane = segment.place, .sources = segment.sources};
  for (const Output& output : segment.plan.outputs)
    stage.outputs.push_back({segment.plan.nodes[output.node].width, output.rows});
  return stage;
}

Pipeline pipeline_for(const Partition& partition, int stages) {
  Pipeline pipeline{.outputs = partition.outputs, .depth = 2 * std::max(stages, 1)};
  int least_piece = 0;
  for (const Partition::Segment& segment : partition.segments) {
    least_piece = std::max(least_piece, least_piece_of(segment.plan));
    for (const Node& node : segment.plan.nodes) {
      const auto* input = std::get_if<Input>(&node.op);
      if (input == nullptr || segment.sources[input->port].segment) continue;
      const size_t port = segment.sources[input->port].index;
      pipeline.input_widths.resize(std::max(pipeline.input_widths.size(), port + 1));
      pipeline.input_widths[port] = node.width;
    }
  }
  if (stages > 1) pipeline.least_piece = least_piece;
  return pipeline;
}

std::unique_ptr<Backend> compile(Partition partition, const BackendOptions& options) {
  if (partition.segments.size() == 1) {
    Partition::Segment& only = partition.segments.front();
    return partition.devices[only.place]->compile(std::move(only.plan), options);
  }
  Pipeline pipeline = pipeline_for(partition, places_with_state(partition));
  for (const Partition::Segment& segment : partition.segments) pipeline.stages.push_back(stage_for(segment));
  // The host comes first among the places, and a GPU is likelier to have no room.
  for (size_t place = partition.devices.size(); place-- > 0;) {
    std::vector<Plan> plans;
    for (Partition::Segment& segment : partition.segments) {
      if (segment.place == place) plans.push_back(std::move(segment.plan));
    }
    if (plans.empty()) continue;
    std::vector<std::unique_ptr<Backend>> backends =
        partition.devices[place]->compile_together(std::move(plans), options);
    auto next = backends.begin();
    for (PipelineStage& stage : pipeline.stages) {
      if (stage.lane == place) stage.backend = std::move(*next++);
    }
  }
  return pipelined(std::move(pipeline));
}

}  // namespace norma::plan
