#pragma once

#include "backends/gpu/memory.h"
#include "backends/gpu/views.h"
#include "plan/plan.h"

namespace norma::gpu {

/// The smallest format that holds a type's codes.
Format format_for(gguf::TensorType type);

/// If a node's weights grow by over a tenth: their type and by how much, for a notice.
std::optional<std::string> widening_of(const plan::Node& node);

/// Which formats a back end reads.
enum class Reads { Formats, CompactFormatsToo };

/// Lays the matrices out in their format, on up to `threads` threads, and puts them on the device.
PackedMatrix pack(const plan::Matrix& matrix, Arena& arena, int threads, Reads reads = Reads::Formats);

}  // namespace norma::gpu
