#pragma once

// Runs plans on the emulator, or with NORMA_TEST_GPU set, on the GPU.

#include <gtest/gtest.h>

#include <cstdlib>

#include "backends/cuda/backend.h"
#include "backends/cuda/device.h"
#include "backends/reference/backend.h"
#include "cuda/emulator/emulator.h"
#include "plan/passes.h"
#include "support/plan_maker.h"
#include "support/running.h"

namespace norma::testing {

using cuda::emulator::EmulatedRuntime;
using cuda::emulator::Order;

/// The second has the shared memory of a GeForce and more multiprocessors, and is emulated backwards.
enum class Gpu { First, Second };

inline std::shared_ptr<cuda::Runtime> runtime_of(Gpu gpu) {
  const cuda::DeviceInfo device = gpu == Gpu::First
                                      ? cuda::emulator::small_h100()
                                      : cuda::DeviceInfo{"another", 5, 99 << 10, 1 << 30, 1 << 30};
  if (std::getenv("NORMA_TEST_GPU") == nullptr)
    return std::make_shared<EmulatedRuntime>(gpu == Gpu::First ? Order::Forward : Order::Backward, device);

  // A real GPU is made to look as small, or small matrices would not reach the kernels for large ones.
  std::shared_ptr<cuda::Runtime> runtime = cuda::open_runtime();
  auto& real = const_cast<cuda::DeviceInfo&>(runtime->device());
  real.multiprocessors = device.multiprocessors;
  real.shared_bytes = std::min(real.shared_bytes, device.shared_bytes);
  return runtime;
}

inline cuda::Device first_gpu() {
  return cuda::Device([] { return runtime_of(Gpu::First); });
}

inline std::vector<Token> counting(int count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

/// In steps of these sizes, and then all that is left.
inline plan::Floats in_steps(plan::Backend& backend, const plan::BackendOptions& options,
                             std::span<const Token> tokens, std::vector<int> steps) {
  const std::vector<int> pages = pages_of(0, options);
  steps.push_back(std::ssize(tokens) - std::accumulate(steps.begin(), steps.end(), 0));
  plan::Floats rows;
  int at = 0;
  for (const int count : steps) {
    const plan::Span span{0, pages, at, tokens.subspan(at, count), count};
    plan::append_by_token(backend.run({&span, 1}), count, count, rows);
    at += count;
  }
  return rows;
}

inline double root_mean_square(const plan::Floats& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   std::ssize(values));
}

class OnGpu : public ::testing::Test {
 protected:
  std::unique_ptr<plan::Backend> compiled(const plan::Plan& plan, Gpu gpu = Gpu::First) const {
    return cuda::compile_on(runtime_of(gpu), plan, options);
  }

  plan::Floats fast(const plan::Plan& plan, int tokens) const {
    return in_steps(*compiled(plan), options, counting(tokens), {});
  }

  plan::Floats slow(const plan::Plan& plan, int tokens) const {
    return in_steps(*reference::compile(plan, options), options, counting(tokens), {});
  }

  /// Returns the outputs, having checked that they have the same bits in these steps on the other GPU.
  plan::Floats repeatably(const plan::Plan& plan, int tokens, const std::vector<int>& steps) const {
    plan::Floats whole = fast(plan, tokens);
    EXPECT_EQ(
        largest_difference(whole, in_steps(*compiled(plan, Gpu::Second), options, counting(tokens), steps)),
        0);
    return whole;
  }

  plan::NodeId random_rows(int tokens, int width, float spread = 1) {
    return maker.rows(maker.normal(static_cast<size_t>(tokens) * width, spread), width);
  }

  /// They keep an indexer's scores exact, and make ties.
  plan::NodeId small_integers(int tokens, int width) {
    plan::Floats values = maker.normal(static_cast<size_t>(tokens) * width);
    for (float& value : values) value = std::round(value);
    return maker.rows(values, width);
  }

  PlanMaker maker;
  plan::BackendOptions options{.batch_size = 256, .context = 320, .sequences = 3, .pages = 15};
};

}  // namespace norma::testing
