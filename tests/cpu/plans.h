#pragma once

// Plans on each instruction set.

#include <gtest/gtest.h>

#include <cmath>

#include "backends/cpu/backend.h"
#include "backends/cpu/isa.h"
#include "backends/reference/backend.h"
#include "support/plan_maker.h"
#include "support/running.h"

namespace norma::testing {

std::vector<cpu::Kernels> kernels_under_test();

/// Also the emulated variants that differ from those only in their products.
std::vector<cpu::Kernels> product_kernels_under_test();

/// The root mean square of the errors, over that of the exact values.
inline double relative_error(std::span<const float> found, std::span<const float> exact) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    errors += std::pow(found[i] - exact[i], 2);
    squares += std::pow(exact[i], 2);
  }
  return std::sqrt(errors / squares);
}

class EachIsa : public ::testing::TestWithParam<cpu::Kernels> {
 protected:
  static std::vector<Token> counting(int count) {
    std::vector<Token> tokens(count);
    std::iota(tokens.begin(), tokens.end(), 0);
    return tokens;
  }

  std::vector<float> fast(const plan::Plan& plan, int tokens, int chunk = 512) const {
    return in_chunks(*cpu::Device(GetParam()).compile(plan, options), options, counting(tokens), chunk);
  }

  std::vector<float> slow(const plan::Plan& plan, int tokens) const {
    plan::BackendOptions exact = options;
    exact.key_type = exact.value_type = plan::CacheType::F32;
    return in_chunks(*reference::compile(plan, exact), exact, counting(tokens), tokens);
  }

  void expect_same_bits_however_run(const plan::Plan& plan, int tokens, std::initializer_list<int> chunks) {
    options.threads = 1;
    const std::vector<float> whole = fast(plan, tokens);
    for (const int chunk : chunks) {
      options.threads = 1 + chunk % 3;
      EXPECT_EQ(largest_difference(whole, fast(plan, tokens, chunk)), 0) << "in chunks of " << chunk;
    }
    const auto backend = cpu::Device(GetParam()).compile(plan, options);
    EXPECT_EQ(largest_difference(whole, among_others(*backend, options, counting(tokens))), 0);
  }

  plan::BackendOptions options{.batch_size = 512, .context = 640, .sequences = 3, .pages = 30};
};

inline const auto isa_name = [](const auto& kernels) { return kernels.param.name; };

}  // namespace norma::testing
