#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "gguf/file.h"

namespace norma::quant {

/// Whether whole blocks decode to finite values. Of a quantized block it reads only the scales.
bool all_finite(gguf::TensorType type, std::span<const std::byte> blocks);

/// `symptom`, and the name of the first tensor with a NaN or an infinity, if any. It may read the whole file.
std::string explained(std::string_view symptom, const gguf::File& file);

}  // namespace norma::quant
