#pragma once

#include "models/checkpoint.h"

namespace norma::models {

/// These take the publisher's names for tensors, which are also those that transformers saves.
void map_inkling2(Mapping& m);
void map_inkling2_loop(Mapping& m);

}  // namespace norma::models
