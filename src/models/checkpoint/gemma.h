#pragma once

#include "models/checkpoint.h"

namespace norma::models {

/// The tensors of Gemma's per-layer embeddings, but for the table.
inline void map_layer_inputs(Mapping& m) {
  m.tensor("per_layer_model_projection", "per_layer_model_proj");
  m.tensor("per_layer_projection_norm", "per_layer_proj_norm");
  m.tensor("per_layer_input_gate", "inp_gate");
  m.tensor("per_layer_projection", "proj");
  m.tensor("post_per_layer_input_norm", "post_norm");
}

}  // namespace norma::models
