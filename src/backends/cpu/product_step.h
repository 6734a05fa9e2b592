#pragma once

#include <memory>

#include "backends/cpu/row_step.h"

namespace norma::cpu {

/// Adds the encoding of the stage's activations to the step `before` it.
std::unique_ptr<Step> product_step(Workspace& work, const plan::ProductStage& stage, plan::Rows rows,
                                   RowStep& before);

}  // namespace norma::cpu
