#include "backends/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <new>

#include "backends/cpu/turns.h"
#include "support/allocations.h"

namespace norma::testing {
namespace {

/// Counts how often each task runs, and notes whether the step before had finished when this one opened.
class CountingStep final : public cpu::Step {
 public:
  CountingStep(int tasks, int grain, const CountingStep* before)
      : runs_(tasks), grain_(grain), before_(before) {}

  int prepare() override {
    ++openings_;
    opened_early_ |= before_ != nullptr && !before_->ran_each_task(openings_);
    return static_cast<int>(runs_.size());
  }

  void run(int first_task, int end_task, int) override {
    for (int task = first_task; task < end_task; ++task) ++runs_.at(task);
  }

  int grain() const override { return grain_; }
  bool opened_early() const { return opened_early_; }

  bool ran_each_task(int times) const {
    return std::ranges::all_of(runs_, [=](const std::atomic<int>& runs) { return runs == times; });
  }

 private:
  std::vector<std::atomic<int>> runs_;
  int grain_;
  const CountingStep* before_;
  int openings_ = 0;
  bool opened_early_ = false;
};

TEST(ThreadPool, RunsEachTaskOnceAndStepsInOrder) {
  constexpr int rounds = 60;
  for (const int threads : {1, 2, 3, 17}) {
    std::vector<std::unique_ptr<cpu::Step>> steps;
    std::vector<const CountingStep*> counted;
    for (const int grain : {1, 4}) {
      for (const int tasks : {5, 0, 1, 2, 1000, 3, 67, 1}) {
        auto step = std::make_unique<CountingStep>(tasks, grain, counted.empty() ? nullptr : counted.back());
        counted.push_back(step.get());
        steps.push_back(std::move(step));
      }
    }
    cpu::ThreadPool pool(threads);
    for (int round = 0; round < rounds; ++round) {
      if (round % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));  // Workers fall asleep.
      pool.run(steps);
    }
    for (const CountingStep* step : counted) {
      EXPECT_TRUE(step->ran_each_task(rounds)) << threads << " threads";
      EXPECT_FALSE(step->opened_early()) << threads << " threads";
    }
  }
}

/// A turn of no length is over once each thread has done one piece.
TEST(ThreadPool, TurnsEndWithinAStepAndLeaveNoTaskOut) {
  for (const int threads : {1, 3}) {
    std::vector<std::unique_ptr<cpu::Step>> steps;
    std::vector<const CountingStep*> counted;
    for (const auto& [tasks, grain] : {std::pair{5, 1}, {0, 1}, {1, 4}, {67, 4}, {4099, 1}, {0, 1}}) {
      auto step = std::make_unique<CountingStep>(tasks, grain, counted.empty() ? nullptr : counted.back());
      counted.push_back(step.get());
      steps.push_back(std::move(step));
    }
    cpu::ThreadPool pool(threads);
    int turns = 0;
    cpu::run_in_turns(pool, steps, [&] { ++turns; }, {});
    EXPECT_GT(turns, 2000 / threads);
    turns = 0;
    cpu::run_in_turns(pool, steps, [&] { ++turns; }, std::chrono::hours(1));
    EXPECT_EQ(turns, 1);
    for (const CountingStep* step : counted) EXPECT_TRUE(step->ran_each_task(2) && !step->opened_early());
  }
}

TEST(ThreadPool, CallersOnSeveralThreadsTakeTurns) {
  constexpr int rounds = 200;
  cpu::ThreadPool pool(2);
  std::array<std::jthread, 3> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&pool] {
      const std::unique_ptr<cpu::Step> steps[] = {std::make_unique<CountingStep>(50, 1, nullptr)};
      for (int round = 0; round < rounds; ++round) pool.run(steps);
      EXPECT_TRUE(dynamic_cast<const CountingStep&>(*steps[0]).ran_each_task(rounds));
    });
  }
}

TEST(ThreadPool, ThrowsWhereverMemoryRunsOutAsItStarts) {
  constexpr int threads = 4;
  static std::atomic<int> allocations_left;
  const auto starts_within = [](int allocations) {
    allocations_left = allocations;
    allocation_watcher = [] {
      if (allocations_left-- == 0) throw std::bad_alloc();
    };
    bool has_started = true;
    try {
      const cpu::ThreadPool pool(threads);
    } catch (const std::bad_alloc&) {
      has_started = false;
    }
    allocation_watcher = nullptr;
    return has_started;
  };
  int failures = 0;
  while (!starts_within(failures)) ++failures;
  EXPECT_GE(failures, threads);
}

}  // namespace
}  // namespace norma::testing
