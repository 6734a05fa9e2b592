#include "plan/pipeline.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <latch>

#include "base/error.h"
#include "support/errors.h"

namespace norma::testing {
namespace {

/// Gives each token, or its input, plus 1, and keeps a diary.
class CountingStage final : public plan::Backend {
 public:
  plan::Outputs run(std::span<const plan::Span> batch) override {
    rows_.clear();
    for (const plan::Span& span : batch) {
      diary += fmt::format("{}+{} ", span.position, span.size());
      before_run(span);
      for (int i = is_last ? span.size() - span.wanted : 0; i < span.size(); ++i)
        rows_.push_back(1 +
                        (span.inputs.empty() ? static_cast<float>(span.tokens[i]) : span.inputs[0].first[i]));
    }
    output_ = rows_;
    return {&output_, 1};
  }
  void copy_page(int from, int to) override { diary += fmt::format("copy{}{} ", from, to); }
  void release_page(int page, plan::PagePart /*part*/) override { diary += fmt::format("release{} ", page); }
  void save_state(int /*sequence*/, std::vector<float>& state) const override {
    state.assign(1, static_cast<float>(diary.size()));
  }
  void restore_state(int /*sequence*/, std::span<const float> /*state*/) override {}

  bool is_last = false;
  std::string diary;
  std::function<void(const plan::Span&)> before_run = [](const plan::Span&) {};

 private:
  std::vector<float> rows_;
  std::span<const float> output_;
};

/// Its tests would hang if the stages took turns.
class Pipelining : public ::testing::Test {
 protected:
  CountingStage& add(size_t lane, std::vector<plan::Port> sources, bool is_last = false) {
    auto stage = std::make_unique<CountingStage>();
    stage->is_last = is_last;
    CountingStage& added = *stage;
    line.stages.push_back(
        {lane, std::move(sources), {{1, is_last ? plan::Rows::Wanted : plan::Rows::All}}, std::move(stage)});
    line.outputs = {{line.stages.size() - 1, 0}};
    return added;
  }

  std::vector<float> run(int position, std::vector<Token> tokens, int wanted) {
    if (!backend) backend = pipelined(std::move(line));
    const std::vector<int> pages = {0};
    const plan::Span span{0, pages, position, tokens, wanted};
    const std::span<const float> rows = backend->run({&span, 1}).front();
    return {rows.begin(), rows.end()};
  }

  std::latch meeting{2};
  plan::Pipeline line;
  std::unique_ptr<plan::Backend> backend;
};

TEST_F(Pipelining, StagesThatDoNotReadEachOtherRunAtOnce) {
  add(0, {});
  for (const size_t lane : {1, 0})
    add(lane, {{0, 0}}).before_run = [&](const plan::Span&) { meeting.arrive_and_wait(); };
  add(0, {{1, 0}, {2, 0}}, true);
  EXPECT_THAT(run(0, {10, 20}, 1), ::testing::ElementsAre(23));
}

TEST_F(Pipelining, TheFirstStageStartsABatchWhileTheSecondHasTheOneBefore) {
  CountingStage& first = add(0, {});
  CountingStage& second = add(1, {{0, 0}}, true);
  first.before_run = [&](const plan::Span& span) {
    if (span.position == 2) meeting.arrive_and_wait();
  };
  second.before_run = [&](const plan::Span& span) {
    if (span.position != 0) return;
    meeting.arrive_and_wait();
    EXPECT_EQ(span.tokens[1], 2);  // The caller's are gone.
  };
  EXPECT_THAT(run(0, {1, 2}, 0), ::testing::IsEmpty());
  backend->copy_page(0, 1);
  backend->release_page(0, plan::PagePart::Whole);
  EXPECT_THAT(run(2, {3}, 1), ::testing::ElementsAre(5));
  EXPECT_EQ(first.diary, "0+2 copy01 release0 2+1 ");
  EXPECT_EQ(second.diary, first.diary);
}

TEST_F(Pipelining, ALargeBatchGoesThroughInPieces) {
  CountingStage& first = add(0, {});
  add(1, {{0, 0}}, true);
  line.depth = 3;
  line.least_piece = 2;
  EXPECT_THAT(run(5, {1, 2, 3, 4, 5, 6, 7, 8}, 4), ::testing::ElementsAre(7, 8, 9, 10));
  EXPECT_THAT(run(13, {1, 2, 3}, 1), ::testing::ElementsAre(5));
  EXPECT_EQ(first.diary, "5+3 8+3 11+2 13+3 ");
}

TEST_F(Pipelining, AStateIsSavedOnlyOnceItsBatchesAreDone) {
  add(0, {});
  add(1, {{0, 0}}, true);
  run(0, {1}, 0);
  std::vector<float> state;
  backend->save_state(0, state);
  EXPECT_EQ(state.back(), std::size("0+1 ") - 1);
}

TEST_F(Pipelining, AFailureLastsOnlyIfItsBatchWasTakenToBeDone) {
  add(0, {}).before_run = [](const plan::Span& span) {
    if (span.tokens[0] == 13) fail("bad luck");
  };
  add(1, {{0, 0}}, true);
  EXPECT_THAT([&] { run(0, {13}, 1); }, FailsWith("bad luck"));
  EXPECT_THAT(run(0, {1}, 1), ::testing::ElementsAre(3));
  run(0, {13}, 0);
  EXPECT_THAT([&] { run(1, {1}, 1); }, FailsWith("bad luck"));
  EXPECT_THAT([&] { run(0, {1}, 1); }, FailsWith("bad luck"));
}

}  // namespace
}  // namespace norma::testing
