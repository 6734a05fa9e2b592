#pragma once

#include <cstdint>

namespace norma {

/// An index into a model's vocabulary.
using Token = int32_t;

}  // namespace norma
