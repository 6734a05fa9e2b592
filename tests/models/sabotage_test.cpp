// A wrong norm still gives plausible text. These tests make each such mistake on purpose, by rewriting the
// plan, and show that the fixtures would have caught it.

#include <set>

#include "backends/reference/backend.h"
#include "plan/norm_parts.h"
#include "support/architectures.h"
#include "support/running.h"
#include "support/wrong_norms.h"

namespace norma::testing {
namespace {

using plan::Node;
using plan::Plan;

constexpr double norm_effect = 1e-2;
constexpr double rope_effect = 1e-3;

/// How far a plan's logits are from the fixture's.
double error_of(Plan plan, const Fixture& fixture) {
  const plan::BackendOptions options = exact_options();
  const auto backend = reference::compile(std::move(plan), options);
  return largest_difference(
      fixture.as_recorded(in_chunks(*backend, options, fixture.tokens, 512, fixture.prompt)), fixture.logits);
}

Norm all_ones_rms(const plan::Normalize& op) {
  return WeightedRmsNorm{plan::parts_of(op.norm)->epsilon, std::vector<float>(op.size, 1)};
}

/// Puts a copy of `op` after each node of these names.
Plan with_inserted(Plan plan, const std::set<std::string>& names, const plan::Op& op) {
  std::vector<Node> nodes;
  std::vector<plan::NodeId> moved_to;
  for (Node node : plan.nodes) {
    for (plan::NodeId& input : node.inputs) input = moved_to[input];
    nodes.push_back(node);
    if (names.contains(in_any_layer(node.name))) {
      nodes.push_back({"inserted", op, {static_cast<plan::NodeId>(nodes.size()) - 1}, node.width});
    }
    moved_to.push_back(static_cast<plan::NodeId>(nodes.size()) - 1);
  }
  plan.nodes = std::move(nodes);
  plan.outputs[0].node = moved_to[plan.outputs[0].node];
  return plan;
}

class Sabotage : public ::testing::TestWithParam<std::string> {};

TEST_P(Sabotage, TheOtherFunctionOrNoNormShowsAtEverySite) {
  std::set<std::pair<std::string, size_t>> tried;  // Each site, with each kind of norm that it can have.
  for (const std::string& name : fixtures_of(GetParam())) {
    const Fixture fixture(name);
    const Plan plan = fixture.plan();
    for (const Node& node : plan.nodes) {
      const auto* op = std::get_if<plan::Normalize>(&node.op);
      const std::string site = in_any_layer(node.name);
      if (op == nullptr || !tried.emplace(site, op->norm.index()).second) continue;
      EXPECT_GT(error_of(with_norm(plan, site, with_other_function), fixture), norm_effect)
          << name << " " << site;
      EXPECT_GT(error_of(with_norm(plan, site, no_norm), fixture), norm_effect) << name << " " << site;
    }
  }
  EXPECT_GE(tried.size(), 2);
}

TEST_P(Sabotage, TheOtherRopeLayoutShows) {
  using Layout = plan::Rope::Layout;
  const Fixture fixture(GetParam());
  Plan plan = fixture.plan();
  bool rotates = false;
  bool is_biased = false;
  for (Node& node : plan.nodes) {
    if (auto* op = std::get_if<plan::Rope>(&node.op)) {
      op->layout = op->layout == Layout::Adjacent ? Layout::Halves : Layout::Adjacent;
      rotates = true;
    }
    if (const auto* op = std::get_if<plan::Attention>(&node.op)) is_biased |= !op->bias.empty();
    if (const auto* op = std::get_if<plan::FullAttention>(&node.op)) is_biased |= !op->bias.empty();
  }
  const bool is_recurrent =
      std::ranges::any_of(plan.nodes, [](const Node& node) { return node.traits().recurrent_floats > 0; });
  ASSERT_TRUE(is_recurrent || rotates == (!is_biased && !fixture.file->find("position_embd.weight")));
  if (rotates) {
    EXPECT_GT(error_of(plan, fixture), rope_effect);
  }
}

INSTANTIATE_TEST_SUITE_P(, Sabotage, ::testing::ValuesIn(architecture_names()), test_name);

TEST(BertSabotage, TheTanhFormOfGeluShows) {
  const Fixture fixture("bert");
  Plan plan = fixture.plan();
  for (Node& node : plan.nodes) {
    if (auto* op = std::get_if<plan::Activate>(&node.op)) op->function = plan::Activation::Gelu;
  }
  EXPECT_GT(error_of(plan, fixture), 2e-4) << "twice what the fixtures allow";
}

TEST(OlmoSabotage, AnAllOnesRmsNormShowsAtEachSiteAlone) {
  const Fixture fixture("olmo");
  for (const auto* site : {"blk.*.attn_norm", "blk.*.ffn_norm", "output_norm"}) {
    EXPECT_GT(error_of(with_norm(fixture.plan(), site, all_ones_rms), fixture), norm_effect) << site;
  }
}

TEST(OlmoSabotage, DroppingAnyOfTheThreeClampsShows) {
  const Fixture fixture("olmo-clamped");
  for (const auto* projection : {"blk.*.attn_q", "blk.*.attn_k", "blk.*.attn_v"}) {
    Plan plan = fixture.plan();
    for (Node& node : plan.nodes) {
      const bool is_clamp = std::holds_alternative<plan::Clamp>(node.op);
      if (is_clamp && in_any_layer(plan.input(node, 0).name) == projection) node.op = plan::Scale{1};
    }
    EXPECT_GT(error_of(plan, fixture), norm_effect) << projection;
  }
}

TEST(OlmoSabotage, InventingAClampShows) {
  const Fixture fixture("olmo");
  const auto clamped_at = [&](float limit) {
    return with_inserted(fixture.plan(), {"blk.*.attn_q", "blk.*.attn_k", "blk.*.attn_v"},
                         plan::Clamp{-limit, limit});
  };
  EXPECT_GT(error_of(clamped_at(3), fixture), norm_effect);
  EXPECT_LT(error_of(clamped_at(1000), fixture), 1e-4) << "the rewrite itself must be harmless";
}

}  // namespace
}  // namespace norma::testing
