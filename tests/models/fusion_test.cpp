#include "plan/fusion.h"

#include <gmock/gmock.h>

#include "base/match.h"
#include "plan/passes.h"
#include "support/fixtures.h"

namespace norma::testing {
namespace {

/// The names of the nodes that each stage computes, leaving out those that the model did not name.
std::vector<std::string> stage_contents(const plan::Plan& plan) {
  std::vector<std::string> stages;
  for (const plan::Stage& stage : plan::fuse(plan).stages) {
    std::string& text = stages.emplace_back(stage.rows == plan::Rows::All ? "all:" : "wanted:");
    const auto add = [&](plan::NodeId id) {
      if (plan.nodes[id].name.find('+') == std::string::npos) text += " " + plan.nodes[id].name;
    };
    match(
        stage.work, [&](const plan::RowStage& rows) { std::ranges::for_each(rows.nodes, add); },
        [&](const plan::SequenceStage& sequence) { add(sequence.node); },
        [&](const plan::ProductStage& products) {
          for (const auto& output : products.outputs) {
            if (output.gate) {
              add(*output.gate);
              text += " gates";
            }
            add(output.product);
          }
        });
  }
  return stages;
}

TEST(Fusion, MakesALayerTenStagesAndSparesUnwantedRows) {
  const std::vector<std::string> stages = stage_contents(plan::drop_unwanted_rows(Fixture("olmo").plan()));
  EXPECT_THAT(
      std::vector(stages.begin(), stages.begin() + 10),
      ::testing::ElementsAre("all: token_embd blk.0.attn_norm", "all: blk.0.attn_q blk.0.attn_k blk.0.attn_v",
                             "all: blk.0.attn_q_rope blk.0.attn_k_rope blk.0.attn_cache", "all: blk.0.attn",
                             "all:", "all: blk.0.attn_output", "all: blk.0.ffn_norm",
                             "all: blk.0.ffn_gate gates blk.0.ffn_up", "all:", "all: blk.0.ffn_down"));
  EXPECT_THAT(std::vector(stages.end() - 3, stages.end()),
              ::testing::ElementsAre(::testing::MatchesRegex("wanted: blk.*ffn_down"), "wanted: output_norm",
                                     "wanted: output"));
}

}  // namespace
}  // namespace norma::testing
