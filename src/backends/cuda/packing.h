#pragma once

#include "backends/cuda/memory.h"
#include "plan/matrix.h"

namespace norma::cuda {

/// The smallest format that holds a type's codes.
Format format_for(gguf::TensorType type);

/// Lays the matrices out in their format, on up to `threads` threads, and puts them on the device.
PackedMatrix pack(const plan::Matrix& matrix, Arena& arena, int threads);

}  // namespace norma::cuda
