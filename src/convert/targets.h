#pragma once

#include <vector>

#include "convert/safetensors.h"
#include "gguf/tensor.h"
#include "models/checkpoint.h"

namespace norma::convert {

/// A tensor of the GGUF file, and where its values come from.
struct Target {
  struct Part {
    SourceTensor source;
    models::View view;
  };

  gguf::Tensor tensor;  // Without data. At first its type is F32, unless it is MXFP4 or holds indices.
  std::vector<Part> parts;
  models::Mapping::Adjustment adjustment = nullptr;
  std::shared_ptr<const std::vector<float>> own_values = {};  // Any that were computed for its parts.
};

/// A vector. The target refers to the values.
Target target_of_values(const std::string& name, const std::vector<float>& values);

/// Applies the mapping's rules to a checkpoint's tensors, and orders the results by layer. A tensor that has
/// no rule is an Error. The targets may refer to the mapping's tables.
std::vector<Target> plan_targets(const std::vector<SourceTensor>& sources, const models::Mapping& mapping);

}  // namespace norma::convert
