#pragma once

// Runs plans on the best device that Vulkan has, or on the first in NORMA_VULKAN_DEVICES. A complaint of the
// validation layers is an Error, unless NORMA_VULKAN_VALIDATE is set to nothing.

#include <gmock/gmock.h>

#include <cstdlib>

#include "backends/reference/backend.h"
#include "backends/vulkan/device.h"
#include "backends/vulkan/driver/context.h"
#include "backends/vulkan/trust.h"
#include "plan/passes.h"
#include "support/plan_maker.h"
#include "support/running.h"

namespace norma::testing {

/// One for the whole program, so that each pipeline is compiled once. It is never destroyed, as the layers
/// may be gone by then.
inline const std::shared_ptr<vulkan::Context>& shared_context() {
  static const auto* const context = [] {
    ::setenv("NORMA_VULKAN_VALIDATE", "1", 0);
    std::vector<vulkan::Adapter> all = vulkan::adapters();
    std::erase_if(all, [](const vulkan::Adapter& adapter) { return !adapter.lack.empty(); });
    const char* listed = std::getenv("NORMA_VULKAN_DEVICES");
    std::ranges::stable_sort(all, {}, &vulkan::Adapter::kind);
    vulkan::Adapter adapter = listed != nullptr ? vulkan::adapters().at(std::stoi(listed)) : all.at(0);
    adapter.abilities.has_integer_dots |=
        adapter.kind == vulkan::Adapter::Kind::Software;  // Though they are not quick.
    return new std::shared_ptr(std::make_shared<vulkan::Context>(adapter));
  }();
  return *context;
}

inline vulkan::Device device_with(const vulkan::Abilities& abilities) {
  vulkan::Adapter adapter = shared_context()->adapter();
  adapter.abilities = abilities;
  return vulkan::Device(adapter, shared_context());
}

/// With neither integer dot products nor cooperative matrices.
inline vulkan::Abilities plain_abilities() {
  vulkan::Abilities abilities = shared_context()->adapter().abilities;
  abilities.has_integer_dots = false;
  abilities.matrices.reset();
  return abilities;
}

/// Memory of its own, in small buffers, and dispatches that are cut up.
inline vulkan::Abilities cramped_abilities() {
  return {.largest_buffer = 256 << 10, .most_workgroups = 3, .most_work_in_submission = 1e6};
}

inline std::unique_ptr<plan::Backend> on_vulkan(plan::Plan plan, const plan::BackendOptions& options) {
  return device_with(plain_abilities()).compile(std::move(plan), options);
}

class OnVulkan : public ::testing::Test {
 protected:
  static std::vector<Token> counting(int count) {
    std::vector<Token> tokens(count);
    std::iota(tokens.begin(), tokens.end(), 0);
    return tokens;
  }

  plan::Floats run_with(const vulkan::Abilities& abilities, const plan::Plan& plan, int tokens,
                        int chunk) const {
    return in_chunks(*device_with(abilities).compile(plan, options), options, counting(tokens), chunk);
  }

  plan::Floats fast(const plan::Plan& plan, int tokens) const {
    return run_with(plain_abilities(), plan, tokens, tokens);
  }

  plan::Floats slow(const plan::Plan& plan, int tokens) const {
    return in_chunks(*reference::compile(plan, options), options, counting(tokens), tokens);
  }

  /// Of the outputs from the reference's, over those's root mean square. Their bits must be the same in
  /// chunks on a cramped device.
  double error_of(const plan::Plan& plan, int tokens, int chunk) const {
    const plan::Floats found = fast(plan, tokens);
    EXPECT_EQ(largest_difference(found, run_with(cramped_abilities(), plan, tokens, chunk)), 0);
    const plan::Floats exact = slow(plan, tokens);
    const double squares = std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0);
    return largest_difference(found, exact) / std::sqrt(squares / static_cast<double>(exact.size()));
  }

  plan::NodeId random_rows(int tokens, int width, float spread = 1) {
    return maker.rows(maker.normal(static_cast<size_t>(tokens) * width, spread), width);
  }

  PlanMaker maker;
  plan::BackendOptions options{.batch_size = 40, .context = 64, .sequences = 3, .pages = 3};
};

}  // namespace norma::testing
