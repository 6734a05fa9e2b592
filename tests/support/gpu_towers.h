#pragma once

#include <gtest/gtest.h>

#include "backends/reference/backend.h"
#include "models/towers/tower.h"
#include "plan/maker.h"
#include "support/running.h"
#include "support/towers.h"

namespace norma::testing {

/// The reference has the oracles' rows in tests/images. Here 4 by 4 random patches lie in two windows.
inline void expect_tower_to_match_the_reference(const std::string& name, plan::Device& gpu) {
  constexpr int patches = 16;
  constexpr size_t widest_input = 512;
  std::vector<plan::Coordinates> coordinates(patches);
  for (int at = 0; at < patches; ++at) coordinates[at] = {{at / 4, at % 4, 0}, at / 8 * 8, at / 8 * 8 + 7};
  const plan::Floats values = plan::Maker().normal(patches * widest_input);
  const plan::BackendOptions options = exact_options();

  const models::TowerPlans plans =
      models::Tower(gguf::File(towers_folder() / name / "tower.gguf"), {}).plans();
  for (const plan::Plan* plan : {&plans.encoder, &plans.projector}) {
    for (const plan::Node& node : plan->nodes) ASSERT_TRUE(gpu.supports(node.op)) << node.name;
    const std::vector<plan::InputRows> inputs(plan->inputs.size(), {values.data(), patches});
    const plan::Span view{.wanted = patches, .inputs = inputs, .coordinates = coordinates};
    const auto on_gpu = gpu.compile(*plan, options);
    const auto reference = reference::compile(*plan, options);
    const plan::Outputs found = on_gpu->run({&view, 1});
    const plan::Outputs expected = reference->run({&view, 1});
    for (size_t port = 0; port < expected.size(); ++port)
      EXPECT_LT(largest_difference(found[port], expected[port]), 1e-4) << plan->outputs[port].name;
  }
}

}  // namespace norma::testing
