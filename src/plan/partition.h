#pragma once

// One plan on several devices.

#include <functional>
#include <optional>

#include "plan/device.h"
#include "plan/pipeline.h"

namespace norma::plan {

/// A plan cut into segments, which are joined by ports. Each reads only from earlier ones.
struct Partition {
  struct Segment {
    size_t place;
    Plan plan;
    std::vector<Port> sources;  // Of each of its inputs.
  };

  std::vector<Segment> segments;
  std::vector<Port> outputs;     // Of the whole plan.
  std::vector<Device*> devices;  // For each place, unless that is another machine.

  /// The nodes of all of a device's segments, for counting what they need. It cannot be run.
  Plan share_of(const Device& device) const;

  /// What a device's segments need of its memory together.
  Footprint footprint_at(size_t place, const BackendOptions& options) const;
};

/// With its settings and weights, but no nodes or ports.
Plan without_nodes(const Plan& plan);

/// Takes a place for each node. That of a source or a cache is not read: each segment that reads one has its
/// own. Work that need not wait for another place gets a segment of its own, so that both can run at once. If
/// the places never descend, each has one segment.
Partition partition(const Plan& plan, std::span<const size_t> places, std::vector<Device*> devices = {});

/// Says where a node runs. It is asked in order, and not about sources and caches.
using Placement = std::function<Device&(NodeId)>;

Partition partition(const Plan& plan, const Placement& placement);

/// A stage of a Pipeline for a segment, with the place for its lane and no back end yet.
PipelineStage stage_for(const Partition::Segment& segment);

/// How batches go through it, if `stages` devices each have some of its layers.
Pipeline pipeline_for(const Partition& partition, int stages);

/// A back end that runs each batch through every segment. The devices outlive it.
std::unique_ptr<Backend> compile(Partition partition, const BackendOptions& options);

}  // namespace norma::plan
