#pragma once

#include "engine/loading/model_runner.h"
#include "models/towers/tower.h"

namespace norma::engine {

/// A tower with its weights loaded. One thread at a time may run it.
class TowerRunner {
 public:
  /// The processor outlives it. `options` are those of the tower's model.
  TowerRunner(const models::Processor& processor, models::TowerPlans plans, const LoadOptions& options);

  /// The rows of each view in turn, line after line from the top.
  plan::Floats encode(image::Pixels pixels, const models::Layout& layout);

 private:
  void encode_view(const image::Pixels& view, plan::Floats& rows);
  plan::Floats patches_of(const image::Pixels& view, std::span<const plan::Coordinates> patches) const;
  plan::Floats positions_of(image::Size grid, std::span<const plan::Coordinates> patches) const;

  const models::Processor& processor_;
  std::optional<models::LearnedPositions> positions_;
  ModelRunner encoder_;
  ModelRunner projector_;
};

}  // namespace norma::engine
