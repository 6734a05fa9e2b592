#pragma once

// The classes of transformers that only put an image tower or an audio encoder before a decoder, which may be
// any of several.

#include <string_view>

#include "models/checkpoint.h"

namespace norma::models {

bool is_wrapper(std::string_view model_class);

/// The class as which a wrapper's decoder converts, given its "model_type". It is empty if there is none.
std::string_view wrapped_class(std::string_view model_type);

/// Follows the decoder's own mapping, and leaves out all other tensors. `config` is the wrapper's.
void map_wrapper(Mapping& m, const Field& config);

/// Goes before the decoder's own mapping. Of Qwen's Omni models, it takes the part that writes text.
void choose_thinker(Mapping& m);

}  // namespace norma::models
