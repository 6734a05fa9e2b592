#pragma once

#include "cli/flags/flags.h"
#include "norma/model_options.h"

namespace norma::cli {

/// llama.cpp's flags for sharing a model among the GPUs and the CPU.
void add_placement_flags(Flags& flags, PlacementOptions& options);

}  // namespace norma::cli
