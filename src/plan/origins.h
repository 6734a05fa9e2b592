#pragma once

#include <map>

#include "gguf/file.h"
#include "plan/matrix.h"

namespace norma::plan {

/// Finds the tensor of a file that a matrix is a view of.
class Origins {
 public:
  explicit Origins(const gguf::File& file) {
    for (const gguf::Tensor& tensor : file.tensors())
      by_end_[tensor.data.data() + tensor.data.size()] = &tensor;
  }

  /// Null for a matrix of another file.
  const gguf::Tensor* find(const Matrix& matrix) const {
    const auto found = by_end_.upper_bound(matrix.data);
    if (found == by_end_.end() || std::less{}(matrix.data, found->second->data.data())) return nullptr;
    return found->second;
  }

 private:
  std::map<const std::byte*, const gguf::Tensor*> by_end_;
};

/// How many matrices a tensor holds: one, or one for each expert or head.
inline int matrices_in(const gguf::Tensor& tensor) {
  return tensor.shape.size() < 3 ? 1
                                 : static_cast<int>(tensor.elements() / (tensor.shape[0] * tensor.shape[1]));
}

}  // namespace norma::plan
