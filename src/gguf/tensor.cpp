#include "gguf/tensor.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <numeric>

#include "base/error.h"

namespace norma::gguf {
namespace {

/// Indexed by the number in the file. Types that norma does not read have only a name.
constexpr std::array<TypeInfo, 44> tensor_types{{
    {"F32", 1, 4},
    {"F16", 1, 2},
    {"Q4_0", 32, 18},
    {"Q4_1"},
    {"Q4_2"},
    {"Q4_3"},
    {"Q5_0", 32, 22},
    {"Q5_1"},
    {"Q8_0", 32, 34},
    {"Q8_1"},
    {"Q2_K"},
    {"Q3_K"},
    {"Q4_K", 256, 144},
    {"Q5_K", 256, 176},
    {"Q6_K", 256, 210},
    {"Q8_K"},
    {"IQ2_XXS"},
    {"IQ2_XS"},
    {"IQ3_XXS"},
    {"IQ1_S"},
    {"IQ4_NL"},
    {"IQ3_S"},
    {"IQ2_S"},
    {"IQ4_XS"},
    {"I8"},
    {"I16"},
    {"I32"},
    {"I64"},
    {"F64"},
    {"IQ1_M"},
    {"BF16", 1, 2},
    {"Q4_0_4_4"},
    {"Q4_0_4_8"},
    {"Q4_0_8_8"},
    {"TQ1_0"},
    {"TQ2_0"},
    {"IQ4_NL_4_4"},
    {"IQ4_NL_4_8"},
    {"IQ4_NL_8_8"},
    {"MXFP4"},
    {"NVFP4"},
    {"Q1_0"},
    {"Q2_0"},
    {"F8_E4M3"},
}};

}  // namespace

const TypeInfo& info(TensorType type) { return tensor_types[static_cast<uint32_t>(type)]; }

std::optional<TensorType> type_named(std::string_view name) {
  const auto upper = [](unsigned char c) { return std::toupper(c); };
  for (uint32_t number = 0; number < tensor_types.size(); ++number) {
    const TypeInfo& type = tensor_types[number];
    if (type.block_bytes > 0 && std::ranges::equal(name, type.name, {}, upper)) return TensorType{number};
  }
  return std::nullopt;
}

TensorType type_numbered(uint32_t number) {
  if (number >= tensor_types.size()) fail("unknown weight type {}", number);
  if (tensor_types[number].block_bytes == 0) fail("unsupported weight type {}", tensor_types[number].name);
  return TensorType{number};
}

size_t row_bytes(TensorType type, int64_t values) {
  return values / info(type).block_values * info(type).block_bytes;
}

std::string to_string(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  return fmt::format("[{}]", sizes);
}

size_t tensor_bytes(TensorType type, const Shape& shape) {
  constexpr int64_t most_values = int64_t{1} << 56;  // Sums of sizes and offsets then cannot overflow.
  int64_t values = 1;
  for (const int64_t size : shape) {
    if (size <= 0 || size > most_values / values) fail("impossible shape {}", to_string(shape));
    values *= size;
  }
  const int64_t row = shape.empty() ? 1 : shape[0];
  if (row % info(type).block_values != 0) {
    fail("rows of {} values are not whole {} blocks of {}", row, info(type).name, info(type).block_values);
  }
  return row_bytes(type, values);
}

int64_t Tensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

}  // namespace norma::gguf
