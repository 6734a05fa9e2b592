#pragma once

// Back ends that work at the same time, on one batch or on several.

#include <memory>
#include <optional>
#include <vector>

#include "plan/backend.h"
#include "plan/plan.h"

namespace norma::plan {

/// An output of a segment, or else an input of the whole plan.
struct Port {
  std::optional<size_t> segment;
  size_t index;

  auto operator<=>(const Port&) const = default;
};

struct PortShape {
  int width;
  Rows rows;
};

struct PipelineStage {
  /// The stages of a lane never run at once, and a stage's outputs need last only until the lane's next run.
  size_t lane;
  std::vector<Port> sources;  // Of each of its inputs.
  std::vector<PortShape> outputs;
  std::unique_ptr<Backend> backend = {};
  std::vector<size_t> awaited = {};  // Earlier stages that it follows, beside its sources.
};

struct Pipeline {
  std::vector<PipelineStage> stages;
  std::vector<Port> outputs;
  std::vector<int> input_widths;  // 0 for one that nothing reads.
  int depth = 2;                  // The most batches, or pieces of one, that are under way together.
  int least_piece = INT_MAX;      // A batch is cut into pieces of no fewer tokens.
};

/// For the state of several back ends: appends one's, after its length.
void append_state(const Backend& backend, int sequence, Floats& states);

/// Restores the first of them, and returns the others.
std::span<const float> restore_first_state(Backend& backend, int sequence, std::span<const float> states);

/// Each stage takes the batches in order, as soon as its inputs are there. A batch that has no outputs is
/// still under way when run() returns, and if it then fails, so does every later one.
std::unique_ptr<Backend> pipelined(Pipeline pipeline);

}  // namespace norma::plan
