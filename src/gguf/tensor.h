#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace norma::gguf {

/// The element types that norma reads, with their numbers in the file.
enum class TensorType : uint32_t {
  F32 = 0,
  F16 = 1,
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ3_XXS = 18,
  IQ1_S = 19,
  IQ4_NL = 20,
  IQ3_S = 21,
  IQ2_S = 22,
  IQ4_XS = 23,
  I32 = 26,
  I64 = 27,
  IQ1_M = 29,
  BF16 = 30,
  TQ1_0 = 34,
  TQ2_0 = 35,
  MXFP4 = 39,
  NVFP4 = 40,
  Q1_0 = 41,
  Q2_0 = 42,
  F8_E4M3 = 43,
};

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
