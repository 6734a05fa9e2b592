#pragma once

#include <span>
#include <string>

#include "norma/model_options.h"

namespace norma {

/// Keeps a model to the devices that -dev lists, by norma's words or llama.cpp's names. As there, the
/// options' main GPU and shares count among those that are listed. False for a name that is not known.
bool keep_to_devices(std::span<const std::string> names, ModelOptions& options);

}  // namespace norma
