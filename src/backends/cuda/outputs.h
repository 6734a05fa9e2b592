#pragma once

#include "backends/cuda/batch.h"

namespace norma::cuda {

/// Brings the output rows to the host: whole, or only their best values.
class Outputs {
 public:
  Outputs(Arena& arena, Place rows, int batch_size);

  /// Whether choosing on the device saves more than it costs.
  bool is_worth_selecting() const { return selection_.parts() >= 8; }

  /// The last launch of a step.
  void launch(const Shape& shape, Runtime& runtime) const;

  /// Waits for the step. The rows are valid until the next call.
  std::span<const float> download(const Shape& shape, Runtime& runtime);

 private:
  KeepBest selection_;
  PinnedBuffer copied_;
  std::vector<float> sparse_;  // The lowest float, but for `filled_`.
  std::vector<size_t> filled_;
};

}  // namespace norma::cuda
