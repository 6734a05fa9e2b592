#include "plan/partition.h"

#include <gtest/gtest.h>

#include <random>

#include "backends/cpu/backend.h"
#include "plan/experts.h"
#include "plan/passes.h"
#include "support/architectures.h"
#include "support/fixtures.h"
#include "support/running.h"

namespace norma::testing {
namespace {

class Partitioned : public ::testing::TestWithParam<std::string> {
 protected:
  std::vector<float> rows_from(plan::Backend& backend) const {
    return is_encoder(plan) ? among_other_texts(backend, options, fixture.tokens)
                            : among_others(backend, options, fixture.tokens);
  }

  Fixture fixture{GetParam()};
  plan::Plan plan = fixture.plan();
  plan::BackendOptions options = exact_options();
};

/// Both devices are the processor, so no bit may change.
TEST_P(Partitioned, AnyPlacementGivesTheSameBits) {
  plan = exposing(plan, {plan.outputs.front().node, 0});
  std::array<cpu::Device, 2> devices;
  std::minstd_rand random(plan.size());
  size_t current = 0;
  const plan::Partition cut = partition(plan, [&](plan::NodeId) -> plan::Device& {
    if (random() % (1 + plan.size() / 16) == 0) current = 1 - current;
    return devices[current];
  });
  EXPECT_GT(cut.segments.size(), 2);
  EXPECT_EQ(rows_from(*compile(cut, options)), rows_from(*cpu::compile(plan, options)));
}

TEST_P(Partitioned, HasTheSameBitsInPiecesOnThreeDevices) {
  if (fixture.prompt > 0) return;  // Its halves are partitioned one by one.
  std::array<cpu::Device, 3> devices;
  std::vector<size_t> places(plan.size());
  for (plan::NodeId id = 0; id < plan.size(); ++id) places[id] = 3 * id / plan.size();
  const plan::Partition cut = partition(plan, places);
  ASSERT_LE(cut.segments.size(), 3);
  plan::Pipeline pipeline = pipeline_for(cut, 3);
  pipeline.least_piece = 2;
  for (const plan::Partition::Segment& segment : cut.segments)
    pipeline.stages.emplace_back(stage_for(segment)).backend =
        devices[segment.place].compile(segment.plan, options);
  EXPECT_EQ(rows_from(*pipelined(std::move(pipeline))), rows_from(*cpu::compile(plan, options)));
}

TEST_P(Partitioned, DividingItsExpertsOnlyReordersASum) {
  std::vector<plan::Division> divisions;
  for (const plan::ExpertBlock& block : expert_blocks(plan)) {
    if (block.can_be_divided)
      divisions.push_back({block, 1 + static_cast<int>(divisions.size()) % (block.count - 1)});
  }
  if (divisions.empty()) return;
  std::array<cpu::Device, 2> devices;
  std::vector<size_t> places(plan.size(), 1);
  const plan::Plan divided = with_experts_divided(plan, divisions, 0, places);
  EXPECT_EQ(bytes_of_matrices(divided), bytes_of_matrices(plan));
  const plan::Partition cut = partition(divided, places, {devices.data(), &devices[1]});
  EXPECT_LT(largest_difference(rows_from(*compile(cut, options)), rows_from(*cpu::compile(plan, options))),
            1e-4);
}

TEST_P(Partitioned, HasTheHiddenStateThatItsHeadReads) {
  const plan::Plan hidden = models::describe(fixture.file, Fixture::context, plan::port::hidden);
  if (is_encoder(plan) && hidden.size() == plan.size()) return;  // It has no head.
  const plan::Node& last = hidden.nodes.back();  // In qwen4exp, the streams are merged after their norm.
  EXPECT_TRUE(std::holds_alternative<plan::Normalize>(last.op) || last.name == "output_hc") << last.name;
  const gguf::Metadata& keys = fixture.file->metadata();
  const std::string architecture(keys.get<std::string_view>("general.architecture"));
  EXPECT_EQ(hidden.output_width(), keys.get<int>(architecture + ".embedding_length"));
}

INSTANTIATE_TEST_SUITE_P(, Partitioned, ::testing::ValuesIn(fixture_names()), test_name);

}  // namespace
}  // namespace norma::testing
