#pragma once

// Small plans made by hand, with random weights of any type.

#include <algorithm>
#include <deque>
#include <random>

#include "plan/plan.h"
#include "quant/dequantize.h"
#include "quant/quantize.h"

namespace norma::testing {

class PlanMaker {
 public:
  plan::Floats normal(size_t count, float spread = 1) {
    plan::Floats values(count);
    std::normal_distribution<float> distribution(0, spread);
    for (float& value : values) value = distribution(random_);
    return values;
  }

  plan::Matrix matrix_of(const plan::Floats& values, int inputs,
                         gguf::TensorType type = gguf::TensorType::F32) {
    auto& bytes = storage_.emplace_back(gguf::row_bytes(type, std::ssize(values)));
    quant::quantize(type, values, bytes.data());
    return {type, inputs, static_cast<int>(values.size()) / inputs, 1, bytes.size(), bytes.data()};
  }

  /// Its largest values are near 1.
  plan::Matrix random_matrix(gguf::TensorType type, int inputs, int outputs, int count = 1) {
    const size_t stride = gguf::row_bytes(type, inputs) * outputs;
    if (gguf::info(type).block_values == 1 && type != gguf::TensorType::F8_E4M3) {
      return {type,  inputs, outputs,
              count, stride, matrix_of(normal(size_t(inputs) * outputs * count), inputs, type).data};
    }
    return {type, inputs, outputs, count, stride, random_blocks(type, stride * count, 0.25f, 4)};
  }

  /// Random bytes, drawn until each block's largest magnitude is in [low, high).
  const std::byte* random_blocks(gguf::TensorType type, size_t size, float low, float high) {
    const gguf::TypeInfo& info = gguf::info(type);
    std::vector<std::vector<std::byte>> blocks;
    plan::Floats values(info.block_values);
    for (std::vector<std::byte> block(info.block_bytes); blocks.size() < 61;) {
      for (std::byte& byte : block) byte = static_cast<std::byte>(random_());
      quant::dequantize(type, block.data(), values);
      const auto within = [&](float bound) {
        return std::ranges::all_of(values, [=](float v) { return std::abs(v) < bound; });
      };
      if (within(high) && !within(low)) blocks.push_back(block);
    }
    auto& bytes = storage_.emplace_back();
    while (bytes.size() < size)
      std::ranges::copy(blocks[random_() % blocks.size()], std::back_inserter(bytes));
    return bytes.data();
  }

  plan::NodeId add(plan::Op op, std::vector<plan::NodeId> inputs, int width) {
    plan_.nodes.push_back({"", std::move(op), std::move(inputs), width});
    return plan_.output();
  }

  /// Token i gets row i.
  plan::NodeId rows(const plan::Floats& values, int width) {
    return add(plan::Embed{matrix_of(values, width)}, {}, width);
  }

  const plan::Plan& plan() const { return plan_; }

 private:
  std::mt19937 random_{1};  // NOLINT(cert-msc51-cpp)
  std::deque<std::vector<std::byte>> storage_;
  plan::Plan plan_{.file = std::make_shared<gguf::File>(NORMA_TESTS_DIR "/fixtures/olmo.gguf")};
};

}  // namespace norma::testing
