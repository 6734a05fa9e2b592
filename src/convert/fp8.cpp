#include "convert/fp8.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "quant/dequantize.h"

namespace norma::convert {
namespace {

using Sizes = std::vector<int64_t>;

/// A scale may be a bare exponent.
constexpr std::string_view exponent_type = "F8_E8M0";

bool is_calibration(std::string_view name) {
  constexpr std::string_view endings[] = {".input_scale",  ".input_scale_ub", "activation_scale",
                                          ".output_scale", ".q_scale",        ".k_scale",
                                          ".v_scale",      ".kv_scale"};
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

/// The rows and columns of a block, or nothing if the configuration does not say.
Sizes stated_block(const Field& quantization) {
  Field stated = quantization["weight_block_size"];
  for (const auto& [name, group] : quantization["config_groups"].members())
    stated = stated.otherwise(group["weights"]["block_structure"]);
  Sizes block;
  for (const Field& size : stated.elements()) block.push_back(size.positive());
  if (stated && block.size() != 2) stated.refuse("it should be a number of rows and one of columns");
  return block;
}

SourceTensor::Fp8 fp8_of(const SourceTensor& matrix, SourceTensor scales, const Sizes& stated) {
  const size_t rank = matrix.shape.size();
  const auto refuse = [&] {
    fail("tensor '{}', which is {}, cannot hold the scales of '{}', which is {}", printable(scales.name),
         gguf::to_string(scales.shape), printable(matrix.name), gguf::to_string(matrix.shape));
  };
  if (rank < 2 || scales.shape.size() > rank) refuse();
  scales.shape.resize(rank, 1);
  if (scales.dtype != exponent_type) {
    scales.checked_type();
  } else if (gguf::tensor_bytes(gguf::TensorType::F8_E4M3, scales.shape) != scales.data.size()) {
    refuse();
  }

  Sizes block;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t size = matrix.shape[axis];
    const int64_t count = scales.shape[axis];
    if (size < 1 || count < 1) refuse();
    // Only a stated size may leave the last block short.
    const int64_t edge = axis + stated.size() < rank ? 0 : stated[axis + stated.size() - rank];
    const bool is_as_stated = edge > 0 && (size - 1) / edge + 1 == count;
    if (!is_as_stated && size % count != 0) refuse();
    block.push_back(is_as_stated ? edge : size / count);
  }
  return {std::make_shared<const SourceTensor>(std::move(scales)), std::move(block)};
}

/// Beside its FP8, DeepSeek V4 has experts in MXFP4: two codes in a byte, and an exponent for each 32.
void join_fp4_exponents(SourceTensor& codes, const SourceTensor& exponents) {
  const auto is_bytes = [](const SourceTensor& tensor) {
    return tensor.shape.size() == 2 &&
           gguf::tensor_bytes(gguf::TensorType::F8_E4M3, tensor.shape) == tensor.data.size();
  };
  if (!is_bytes(codes) || !is_bytes(exponents) ||
      codes.shape != Sizes{exponents.shape[0], 16 * exponents.shape[1]})
    fail("tensors '{}' and '{}' are not a matrix in MXFP4", printable(codes.name), printable(exponents.name));
  codes.shape[1] *= 2;
  codes.exponents = std::make_shared<const SourceTensor>(exponents);
}

float fp8_scale_at(const SourceTensor& matrix, const SourceTensor::Fp8& fp8, int64_t place) {
  const SourceTensor& scales = *fp8.scales;
  int64_t index = 0;
  int64_t step = 1;
  for (size_t axis = matrix.shape.size(); axis-- > 0; place /= matrix.shape[axis]) {
    index += place % matrix.shape[axis] / fp8.block[axis] * step;
    step *= scales.shape[axis];
  }
  if (scales.dtype == exponent_type) return std::ldexp(1.0f, std::to_integer<int>(scales.data[index]) - 127);
  const gguf::TensorType type = scales.checked_type();
  float scale = 0;
  quant::dequantize(type, &scales.data[index * gguf::info(type).block_bytes], std::span(&scale, 1));
  return scale;
}

}  // namespace

bool is_fp8(const Field& quantization) {
  const auto text = [&](std::string_view setting) { return quantization[setting].get<std::string_view>(""); };
  const std::string_view method = text("quant_method");
  return method == "fp8" || method == "fbgemm_fp8" ||
         (method == "compressed-tensors" &&
          (text("format") == "float-quantized" || text("format") == "naive-quantized")) ||
         (method == "modelopt" && text("quant_algo").starts_with("FP8"));
}

void join_fp8_scales(std::vector<SourceTensor>& tensors, const Field& quantization) {
  const Sizes block = stated_block(quantization);
  std::map<std::string, SourceTensor> all;
  for (const SourceTensor& tensor : tensors) all.emplace(tensor.name, tensor);
  std::set<std::string> joined;
  for (SourceTensor& matrix : tensors) {
    const std::string stem = matrix.name.substr(0, matrix.name.rfind(".weight"));
    if (const auto scale = all.find(stem + ".scale");
        matrix.dtype == "I8" && scale != all.end() && scale->second.dtype == exponent_type) {
      join_fp4_exponents(matrix, scale->second);
      joined.insert(scale->first);
    }
    if (matrix.dtype != "F8_E4M3") continue;
    // Under each of these names, the scale multiplies.
    for (const std::string& name : {matrix.name + "_scale_inv", matrix.name + "_scale", stem + ".scale"}) {
      if (!all.contains(name) || matrix.fp8) continue;
      matrix.fp8 = std::make_shared<const SourceTensor::Fp8>(fp8_of(matrix, all.at(name), block));
      joined.insert(name);
    }
    if (!matrix.fp8) fail("the checkpoint has no scale for '{}'", printable(matrix.name));
  }
  std::erase_if(tensors, [&](const SourceTensor& tensor) {
    return joined.contains(tensor.name) || is_calibration(tensor.name);
  });
}

void apply_fp8_scales(const SourceTensor& matrix, int64_t first, int64_t stride, std::span<float> values) {
  const SourceTensor::Fp8& fp8 = *matrix.fp8;
  const int64_t columns = matrix.shape.back();
  const int64_t edge = fp8.block.back();
  while (!values.empty()) {
    const int64_t column = first % columns;
    const int64_t alike =
        stride == 1 ? std::min({edge - column % edge, columns - column, int64_t{std::ssize(values)}}) : 1;
    const float scale = fp8_scale_at(matrix, fp8, first);
    for (float& value : values.first(alike)) value *= scale;
    values = values.subspan(alike);
    first += alike * stride;
  }
}

}  // namespace norma::convert
