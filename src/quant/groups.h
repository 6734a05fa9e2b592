#pragma once

// One form for every block type, for a back end that lays the codes out in its own way.

#include <cstddef>
#include <cstdint>
#include <span>

#include "gguf/tensor.h"

namespace norma::quant {

/// value = scale * factor * code - min_scale * min_factor. The two scales are the same throughout a block of
/// 256.
struct GroupScales {
  float scale = 0;
  int factor = 1;
  float min_scale = 0;
  int min_factor = 0;
};

struct Group : GroupScales {
  static constexpr int values = 16;
  int8_t codes[values] = {};
};

/// For the types that have blocks, and a whole number of them.
void unpack(gguf::TensorType type, const std::byte* blocks, std::span<Group> out);

}  // namespace norma::quant
