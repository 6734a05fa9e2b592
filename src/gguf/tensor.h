#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/tensor_type.h"

namespace norma::gguf {

struct TypeInfo {
  std::string_view name;  // Such as "Q4_K".
  int block_values;
  int block_bytes;
};

const TypeInfo& info(TensorType type);

/// Such a type is for tables, and no weights have it.
inline bool holds_indices(TensorType type) { return type == TensorType::I32 || type == TensorType::I64; }

/// Every TensorType that weights can have, in order of number.
std::vector<TensorType> all_types();

/// Ignores case.
std::optional<TensorType> type_named(std::string_view name);

/// The type with that number in a file. Any other is an Error that names it.
TensorType type_numbered(uint32_t number);

/// `values` is a whole number of blocks.
size_t row_bytes(TensorType type, int64_t values);

/// Innermost dimension first: a matrix is {inputs, outputs}.
using Shape = std::vector<int64_t>;

/// Such as "[576, 49152]".
std::string to_string(const Shape& shape);

/// The size of a tensor's data. A shape that the type cannot have is an Error.
size_t tensor_bytes(TensorType type, const Shape& shape);

struct Tensor {
  std::string name;
  TensorType type;
  Shape shape;
  std::span<const std::byte> data;  // Lives as long as its File. Aligned to at least 8 bytes.

  int64_t elements() const;
};

}  // namespace norma::gguf
