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
    {"Q4_1", 32, 20},
    {"Q4_2"},
    {"Q4_3"},
    {"Q5_0", 32, 22},
    {"Q5_1", 32, 24},
    {"Q8_0", 32, 34},
    {"Q8_1"},
    {"Q2_K", 256, 84},
    {"Q3_K", 256, 110},
    {"Q4_K", 256, 144},
    {"Q5_K", 256, 176},
    {"Q6_K", 256, 210},
    {"Q8_K"},
    {"IQ2_XXS", 256, 66},
    {"IQ2_XS", 256, 74},
    {"IQ3_XXS", 256, 98},
    {"IQ1_S", 256, 50},
    {"IQ4_NL", 32, 18},
    {"IQ3_S", 256, 110},
    {"IQ2_S", 256, 82},
    {"IQ4_XS", 256, 136},
    {"I8"},
    {"I16"},
    {"I32", 1, 4},
    {"I64", 1, 8},
    {"F64"},
    {"IQ1_M", 256, 56},
    {"BF16", 1, 2},
    {"Q4_0_4_4"},
    {"Q4_0_4_8"},
    {"Q4_0_8_8"},
    {"TQ1_0", 256, 54},
    {"TQ2_0", 256, 66},
    {"IQ4_NL_4_4"},
    {"IQ4_NL_4_8"},
    {"IQ4_NL_8_8"},
    {"MXFP4", 32, 17},
    {"NVFP4", 64, 36},
    {"Q1_0", 128, 18},
    {"Q2_0", 64, 18},
    {"F8_E4M3", 1, 1},
}};

}  // namespace

const TypeInfo& info(TensorType type) { return tensor_types[static_cast<uint32_t>(type)]; }

std::vector<TensorType> all_types() {
  std::vector<TensorType> types;
  for (uint32_t number = 0; number < tensor_types.size(); ++number) {
    if (tensor_types[number].block_bytes > 0 && !holds_indices(TensorType{number}))
      types.push_back(TensorType{number});
  }
  return types;
}

std::optional<TensorType> type_named(std::string_view name) {
  const auto upper = [](unsigned char c) { return std::toupper(c); };
  for (const TensorType type : all_types()) {
    if (std::ranges::equal(name, info(type).name, {}, upper)) return type;
  }
  return std::nullopt;
}

TensorType type_numbered(uint32_t number) {
  if (number >= tensor_types.size()) fail("unknown weight type {}", number);
  if (constexpr uint32_t q4_2 = 4; number == q4_2)
    fail(
        "unsupported weight type Q4_2; if this is Ollama's first gpt-oss file, which misused it, pull it "
        "again");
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
