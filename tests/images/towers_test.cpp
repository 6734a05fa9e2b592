// The towers of tests/towers against the rows that their two oracles gave, and with mistakes made on purpose
// to show that those rows would catch them.

#include <gtest/gtest.h>
#include <set>

#include "engine/images/tower_runner.h"
#include "image/image.h"
#include "models/towers/kind.h"
#include "support/architectures.h"
#include "support/fixtures.h"
#include "support/running.h"
#include "support/towers.h"
#include "support/wrong_norms.h"

namespace norma::testing {
namespace {

constexpr double tower_tolerance = 1e-4;
constexpr double least_effect = 10 * tower_tolerance;

ModelOptions exact(BackendKind backend) {
  ModelOptions options{.threads = 1, .backend = backend};
  options.key_type = options.value_type = CacheType::F32;
  return options;
}

class Towers : public ::testing::TestWithParam<std::string> {
 protected:
  plan::Floats rows_of(const models::Tower& tower, models::TowerPlans plans,
                       const ModelOptions& options = exact(BackendKind::Cpu)) const {
    const Image picture = Image::from_file(folder_ / "picture.png");
    engine::TowerRunner runner(tower.processor(), std::move(plans), options);
    return runner.encode(picture.parts().decode(), tower.processor().layout(picture.parts().size));
  }

  double error_of(models::TowerPlans plans, BackendKind backend = BackendKind::Cpu) const {
    return largest_difference(rows_of(tower_, std::move(plans), exact(backend)),
                              read_npy(folder_ / "rows.npy"));
  }

  /// Expects `change` to show, at each op of the type in turn for which it returns true.
  template <class Op>
  int expect_each_to_show(auto change) const {
    const models::TowerPlans sound = tower_.plans();
    int count = 0;
    for (const auto part : {&models::TowerPlans::encoder, &models::TowerPlans::projector}) {
      for (plan::NodeId id = 0; id < (sound.*part).size(); ++id) {
        if (!std::holds_alternative<Op>((sound.*part).nodes[id].op)) continue;
        models::TowerPlans plans = sound;
        if (!change(std::get<Op>((plans.*part).nodes[id].op))) continue;
        EXPECT_GT(error_of(std::move(plans)), least_effect) << (sound.*part).nodes[id].name;
        ++count;
      }
    }
    return count;
  }

  std::filesystem::path folder_ = towers_folder() / GetParam();
  gguf::File file_{folder_ / "tower.gguf"};
  models::Tower tower_{file_, {}};
};

TEST_P(Towers, GiveTheRowsOfTransformers) {
  for (const BackendKind backend : {BackendKind::Reference, BackendKind::Cpu})
    EXPECT_LT(error_of(tower_.plans(), backend), tower_tolerance);
}

TEST_P(Towers, GiveTheRowsOfLlamaCppOnItsGraph) {
  const models::Tower tower(*following_llama_cpp(file_), {});
  EXPECT_LT(largest_difference(rows_of(tower, tower.plans()), read_npy(folder_ / "llama_cpp_rows.npy")),
            tower_tolerance);
}

TEST_P(Towers, GiveTheSameBitsOnAnyNumberOfThreads) {
  const plan::Floats rows = rows_of(tower_, tower_.plans(), {.threads = 2, .backend = BackendKind::Cpu});
  EXPECT_EQ(rows_of(tower_, tower_.plans(), {.threads = 1, .backend = BackendKind::Cpu}), rows);
  // By default keys and values are rounded, by no more than halves would be, in rows of up to 4.
  EXPECT_LT(largest_difference(rows, read_npy(folder_ / "rows.npy")), 4 * 0x1p-11);
}

TEST_P(Towers, ShowTheOtherFunctionOrNoNormAtEverySite) {
  EXPECT_GE(expect_each_to_show<plan::Normalize>([](plan::Normalize& op) {
              op.norm = NoNorm{};
              return true;
            }),
            4);
  expect_each_to_show<plan::Normalize>([](plan::Normalize& op) {
    op.norm = with_other_function(op);
    return true;
  });
}

TEST_P(Towers, ShowEveryMistakeInPositions) {
  int schemes = expect_each_to_show<plan::Rope>([](plan::Rope& op) {
    for (int& axis : op.axes) axis = 1 - axis;
    return true;
  });
  expect_each_to_show<plan::Rope>([](plan::Rope& op) {
    op.layout =
        op.layout == plan::Rope::Layout::Halves ? plan::Rope::Layout::Adjacent : plan::Rope::Layout::Halves;
    return true;
  });
  expect_each_to_show<plan::FullAttention>(
      [](plan::FullAttention& op) { return std::exchange(op.is_in_windows, false); });

  if (models::TowerPlans plans = tower_.plans(); plans.positions) {
    plans.positions->taps = [taps = plans.positions->taps](image::Size grid, int x, int y) {
      return taps({grid.height, grid.width}, y, x);
    };
    EXPECT_GT(error_of(std::move(plans)), least_effect);
    ++schemes;
  }
  EXPECT_GT(schemes, 0);
}

TEST_P(Towers, KeepAnImageOfAnyShapeWithinTheirLimit) {
  const models::Processor& processor = tower_.processor();
  for (const image::Size size :
       {image::Size{1, 1}, {1, 65535}, {65535, 1}, {65535, 3}, {2, 301}, {16384, 16384}}) {
    const models::Layout layout = processor.layout(size);
    const image::Size groups = layout.sizes.back() / (processor.patch * processor.merge);
    EXPECT_EQ(groups * (processor.patch * processor.merge), layout.sizes.back());
    int64_t tokens = 0;
    for (const models::Layout::Run& run : layout.runs) tokens += run.grid.area();
    EXPECT_GT(groups.area(), 0);
    EXPECT_EQ(tokens, groups.area() + (layout.tile > 0 ? processor.most_tokens : 0));
    EXPECT_TRUE(layout.tile > 0 || tokens <= processor.most_tokens) << size.width << " by " << size.height;
  }
}

INSTANTIATE_TEST_SUITE_P(, Towers, ::testing::ValuesIn(tower_names()), test_name);

TEST(TowerKinds, EachHasAFixture) {
  std::set<std::string_view> types;
  for (const std::string& name : tower_names())
    types.insert(models::Tower(gguf::File(towers_folder() / name / "tower.gguf"), {}).type());
  EXPECT_EQ(types.size(), models::tower_kinds().size());
}

TEST(TowerRunner, LeavesTheThreadsToOthersBetweenTurnsAndStopsWhenAsked) {
  const models::Tower tower(gguf::File(towers_folder() / "gemma3" / "tower.gguf"), {});
  const image::Pixels black{{24, 24}};
  const models::Layout layout = tower.processor().layout(black.size);
  engine::LoadOptions options = ModelOptions{.threads = 2, .backend = BackendKind::Cpu};
  options.runtime = std::make_shared<engine::Runtime>();
  engine::TowerRunner other(tower.processor(), tower.plans(), options);
  const plan::Floats alone = other.encode(black, layout);

  int turns = 0;
  int last_turn = INT_MAX;
  options.between_turns = [&] {
    if (++turns > last_turn) throw Interrupted();
    EXPECT_EQ(other.encode(black, layout), alone);  // It would wait for ever if the threads were held.
  };
  engine::TowerRunner runner(tower.processor(), tower.plans(), options);
  EXPECT_EQ(runner.encode(black, layout), alone);
  EXPECT_GE(turns, 2);  // The encoder's and the projector's.
  last_turn = turns + 1;
  EXPECT_THROW(runner.encode(black, layout), Interrupted);
}

}  // namespace
}  // namespace norma::testing
