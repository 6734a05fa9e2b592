#pragma once

#include <cstddef>

#include "gguf/tensor.h"

namespace norma::quant {

/// What `values` weights take once the CPU back end has packed them. Some types take more than in the file.
inline size_t resident_bytes(gguf::TensorType type, int64_t values) {
  using enum gguf::TensorType;
  const size_t blocks = values / gguf::info(type).block_values;
  switch (type) {
    case MXFP4:
      return blocks * 18;
    case TQ1_0:
      return blocks * 66;
    case IQ1_S:
    case IQ1_M:
      return blocks * 78;
    case IQ2_XXS:
    case IQ2_XS:
    case IQ2_S:
      return blocks * 106;
    case Q3_K:
      return blocks * 114;
    case IQ3_XXS:
    case IQ3_S:
      return blocks * 138;
    default:
      return gguf::row_bytes(type, values);
  }
}

}  // namespace norma::quant
