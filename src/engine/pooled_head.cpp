#include "engine/pooled_head.h"

#include <algorithm>
#include <cmath>

#include "base/printable.h"
#include "quant/dequantize.h"

namespace norma::engine {
namespace {

std::string model_key(const gguf::File& file, std::string_view key) {
  return fmt::format("{}.{}", file.metadata().get<std::string_view>("general.architecture"), key);
}

std::vector<float> head_values(const gguf::Tensor& tensor, const gguf::Shape& shape) {
  if (tensor.shape != shape) {
    fail("tensor '{}' is {}, but the model needs {}", tensor.name, gguf::to_string(tensor.shape),
         gguf::to_string(shape));
  }
  std::vector<float> values(tensor.elements());
  quant::dequantize(tensor.type, tensor.data.data(), values);
  return values;
}

}  // namespace

PooledHead PooledHead::of_dense_modules(const gguf::File& file, int width) {
  PooledHead head(width);
  for (const std::string name : {"dense_2", "dense_3"}) {
    if (file.find(name + ".weight") == nullptr) continue;
    head.add(file, name);
    const std::string key = model_key(file, name + "_activation");
    const auto activation = file.metadata().find<std::string_view>(key);
    if (activation && activation != "tanh")
      fail("key '{}' is '{}'; only tanh is supported", key, printable(*activation));
    head.layers_.back().has_tanh = activation.has_value();
  }
  return head;
}

PooledHead PooledHead::of_yes_or_no(const gguf::File& file, int width) {
  using Labels = std::vector<std::string_view>;
  PooledHead head(width);
  head.add(file, "cls.output");
  const std::string key = model_key(file, "classifier.output_labels");
  if (head.width_ != 2 || file.metadata().get<Labels>(key, {}) != Labels{"yes", "no"})
    fail("a decoder reranks only with the labels 'yes' and 'no', under key '{}'", key);
  head.layers_.push_back({{1, -1}, {0}});
  head.width_ = 1;
  return head;
}

void PooledHead::add(const gguf::File& file, const std::string& name) {
  constexpr int64_t most_outputs = 1 << 16;
  const gguf::Tensor& matrix = *file.find(name + ".weight");
  const int64_t outputs = std::min(matrix.shape.back(), most_outputs);
  const std::vector<float> by_output = head_values(matrix, {width_, outputs});
  Layer layer{std::vector<float>(by_output.size()), std::vector<float>(outputs)};
  for (int64_t output = 0; output < outputs; ++output) {
    for (int64_t input = 0; input < width_; ++input)
      layer.weights[input * outputs + output] = by_output[output * width_ + input];
  }
  if (const gguf::Tensor* bias = file.find(name + ".bias")) layer.bias = head_values(*bias, {outputs});
  layers_.push_back(std::move(layer));
  width_ = static_cast<int>(outputs);
}

std::vector<float> PooledHead::apply(std::vector<float> rows) const {
  for (const auto& [weights, bias, has_tanh] : layers_) {
    const size_t outputs = bias.size();
    const size_t inputs = weights.size() / outputs;
    std::vector<float> results;
    for (size_t first = 0; first < rows.size(); first += inputs) {
      float* sums = &*results.insert(results.end(), bias.begin(), bias.end());
      for (size_t input = 0; input < inputs; ++input) {
        const float value = rows[first + input];
        for (size_t i = 0; i < outputs; ++i) sums[i] += value * weights[input * outputs + i];
      }
    }
    if (has_tanh) std::ranges::transform(results, results.begin(), [](float sum) { return std::tanh(sum); });
    rows = std::move(results);
  }
  return rows;
}

}  // namespace norma::engine
