#include "backends/cpu/self_check.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "backends/cpu/memory.h"

namespace norma::cpu {
namespace {

/// As bits, which compare whatever the scales are.
std::vector<uint32_t> sample_product(const Kernels& kernels, gguf::TensorType type) {
  constexpr int rows = 43;  // Whole tiles, and a part of one.
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): both kernels must get the same numbers.
  const size_t stride = gguf::row_bytes(type, chunk_size);
  std::vector<std::byte> weights(stride * kernels.panel_outputs);
  std::ranges::generate(weights,
                        [&] { return static_cast<std::byte>(random() >> 8 & 0xBF); });  // Halves stay finite.

  const MatMulKernels matmul = kernels.matmul(type);
  const Memory panel(matmul.panel_bytes(chunk_size));
  matmul.pack({weights.data(), stride, kernels.panel_outputs, weights.data()}, chunk_size, panel.data());

  const Memory records(rows * matmul.encoding.record_bytes);
  std::vector<float> x(chunk_size);
  for (size_t row = 0; row < rows; ++row) {
    std::ranges::generate(x, [&] { return static_cast<float>(random() % 2001) - 1000; });
    matmul.encoding.encode(x.data(), chunk_size, records.data() + row * matmul.encoding.record_bytes, 0);
  }

  std::vector<int> order(rows);
  std::iota(order.rbegin(), order.rend(), 0);
  const size_t floats = size_t{rows} * strip_panels * kernels.panel_outputs;
  const Memory sums(floats * sizeof(float));
  matmul.multiply({panel.data(), 0, 1, chunk_size, records.data(), 0, order.data(), rows, sums.floats()});
  const auto* bits = reinterpret_cast<const uint32_t*>(sums.data());
  return {bits, bits + floats};
}

}  // namespace

bool products_agree(const Kernels& tried, const Kernels& trusted) {
  return std::ranges::all_of(gguf::all_types(), [&](gguf::TensorType type) {
    return tried.matmul(type).multiply == trusted.matmul(type).multiply ||
           sample_product(tried, type) == sample_product(trusted, type);
  });
}

}  // namespace norma::cpu
