#include "../text/support.h"
#include "rig.h"

namespace norma::engine {
namespace {

constexpr int wide_vocabulary = 500;

/// Repeats the text from `distance` tokens before.
ToyModel copying(size_t distance) {
  return {.vocabulary_size = wide_vocabulary,
          .favourite = [=](std::span<const Token> tokens) { return tokens[tokens.size() - distance]; }};
}

/// Never repeats itself for long, but has so few tokens that there is always something to guess.
ToyModel erratic(unsigned seed = 0) {
  return {.vocabulary_size = 40,
          .favourite = [noise = random_tokens(2048, seed, 40)](std::span<const Token> tokens) {
            return noise[tokens.size()];
          }};
}

/// How many times as fast as plain decoding, by the toy's clock, when a step of one row costs 1.
double speed_up(Rig& rig, const std::function<double(int)>& cost, int tokens = 500) {
  rig.backend.cost = [=](int width) { return width >= 100 ? 0 : cost(width); };
  rig.run(request_for(random_tokens(100, 7, 40), tokens + 1));
  return tokens / rig.backend.clock->count();
}

double cheap_rows(int width) { return 0.95 + 0.05 * width; }

TEST(Speculation, ACopyRunsAtTheLongestDraft) {
  Rig rig(copying(100), roomy_options(), {}, {.is_on = true});
  EXPECT_GT(speed_up(rig, cheap_rows), 6);  // The limit is 16 / 1.75.
  EXPECT_EQ(std::ranges::max(std::span(rig.backend.batch_sizes).subspan(1)), 1 + Speculator::max_draft);
}

TEST(Speculation, AShortCopyGetsThereInAFewSteps) {
  Rig rig(copying(100), roomy_options(), {}, {.is_on = true});
  speed_up(rig, cheap_rows, 100);
  EXPECT_LE(rig.backend.batch_sizes.size(), 14);  // A row at a time, it would take 15 after the prompt's.
}

TEST(Speculation, ItStaysBelowACliffInTheCost) {
  Rig rig(copying(100), roomy_options(), {}, {.is_on = true});
  EXPECT_GT(speed_up(rig, [](int width) { return width <= 4 ? 1 : width + 1.0; }), 3.4);
}

TEST(Speculation, ItCostsLittleWhenGuessesMissOrRowsAreDear) {
  for (const double row : {0.02, 0.1, 0.3, 1.0}) {
    for (const auto& draft : {std::optional<ToyModel>(), std::optional(erratic(1))}) {
      Rig rig(erratic(), roomy_options(), {}, {.is_on = true, .draft_model = draft});
      EXPECT_GT(speed_up(
                    rig, [=](int width) { return 1 + row * (width - 1); }, 1500),
                draft ? 0.9 : 0.97)
          << row;
    }
  }
}

TEST(Speculation, OneInterruptedStepDoesNotEndIt) {
  Rig rig(copying(100), roomy_options(), {}, {.is_on = true});
  bool was_interrupted = false;
  const auto cost = [&](int width) {
    return width == 2 && !std::exchange(was_interrupted, true) ? 9 : cheap_rows(width);
  };
  EXPECT_GT(speed_up(rig, cost), 4);
}

TEST(Speculation, NoisyTimesDoNotMakeACrowdSlower) {
  const auto time_for = [](bool speculates, double cheap_rows, unsigned seed) {
    SchedulerOptions options = roomy_options();
    options.sizes.sequences = 8;
    Rig rig({.takes_trees = true}, options, {}, {.is_on = speculates});
    std::minstd_rand random(seed);
    double total = 0;
    rig.backend.cost = [&](int width) {
      const double cost = std::max(1.0, width / cheap_rows);
      total += cost;
      return cost * (random() % 30 == 0 ? 2 : 0.88 + 0.24 * static_cast<double>(random() % 100) / 100);
    };
    Request request = request_for({1}, 250);
    request.completions = 8;
    request.sampling.temperature = 2;
    rig.run(request);
    return total;
  };
  for (unsigned seed = 1; seed <= 4; ++seed) {
    EXPECT_LT(time_for(true, 4, seed), 1.03 * time_for(false, 4, seed));
    EXPECT_LT(time_for(true, 32, seed), 0.8 * time_for(false, 32, seed));
  }
}

TEST(Speculation, ADraftModelHelpsWhereTheTextDoesNot) {
  Rig rig(erratic(), roomy_options(), {}, {.is_on = true, .draft_model = erratic()});
  EXPECT_GT(speed_up(rig, cheap_rows), 4);
}

TEST(Speculation, NothingIsGuessedInAFullBatchOrBesideAPrompt) {
  SchedulerOptions options = roomy_options();
  options.sizes.sequences = StepCosts::max_width;
  Rig full(copying(5), options, {}, {.is_on = true});
  Request request = request_for(random_tokens(20, 1), 20);
  request.completions = StepCosts::max_width;
  EXPECT_EQ(full.run(request).done().drafted_tokens, 0);

  Rig busy(copying(5), options, {}, {.is_on = true});
  const auto stream = busy.submit(request_for(random_tokens(20, 1), 10));
  busy.submit(request_for(random_tokens(2000, 2), 0));
  busy.finish();
  EXPECT_EQ(busy.outcomes[stream].done().drafted_tokens, 0);
}

TEST(Speculation, StockPhrasesAreFoundByText) {
  const Phrasebook phrasebook(
      text::Tokenizer(text::vocabulary_with({"▁a", "▁as", "▁such", "▁su", "ch"}, true)));
  const auto [as, such, su, ch] =
      std::array{text::first_piece + 1, text::first_piece + 2, text::first_piece + 3, text::first_piece + 4};
  const auto after = [&](const std::vector<Token>& text) {
    Ballot ballot;
    phrasebook.vote(text, ballot);
    return ballot.votes.empty() ? -1 : Judge().chances(ballot).front().token;
  };
  EXPECT_EQ(after({text::bos, such}), as);
  EXPECT_EQ(after({su, ch}), as);
  EXPECT_EQ(after({such, text::turn}), -1);
  EXPECT_EQ(after({such, ch + 1}), -1);  // A row that pads the vocabulary.
}

TEST(Speculation, ASourceThatMissesLosesTheJudgesTrust) {
  Ballot ballot;
  ballot.add(Source::phrase, 1, {7, 0.9f});
  ballot.add(Source::after_one, 0, {8, 0.3f});
  Judge judge;
  EXPECT_EQ(judge.chances(ballot).front().token, 7);
  for (int turn = 0; turn < 1000; ++turn) judge.learn(ballot, turn % 2 == 0 ? 8 : 9);
  EXPECT_EQ(judge.chances(ballot).front().token, 8);
  EXPECT_NEAR(judge.chances(ballot).front().share, 0.5, 0.1);
}

/// After each token comes one of two others, as a coin decides.
ToyModel forking(bool takes_trees, bool is_recurrent = false) {
  const auto next = [coins = random_tokens(2048, 3, 2)](std::span<const Token> tokens) {
    return (2 * tokens.back() + coins[tokens.size()]) % 40;
  };
  return {.is_recurrent = is_recurrent, .vocabulary_size = 40, .favourite = next, .takes_trees = takes_trees};
}

TEST(Speculation, ATreeBeatsAChainWhereTheTextForks) {
  const auto nearly_free = [](int width) { return 0.99 + 0.01 * width; };
  Rig chains(forking(false), roomy_options(), {}, {.is_on = true});
  Rig trees(forking(true), roomy_options(), {}, {.is_on = true});
  EXPECT_LT(speed_up(chains, nearly_free, 1500), 2);   // 1 + 1/2 + 1/4...
  EXPECT_GT(speed_up(trees, nearly_free, 1500), 2.7);  // 14 guesses cover three forks, for 4 / 1.14.
  EXPECT_EQ(chains.backend.branched, 0);
  trees.check_outcomes();
}

TEST(Speculation, WithTreesARecurrentModelRunsNoRowAgain) {
  const auto rows_run_again = [](bool takes_trees) {
    Rig rig(forking(takes_trees, true), roomy_options(), {}, {.is_on = true});
    const Done done = rig.run(request_for(random_tokens(100, 7, 40), 500)).done();
    EXPECT_GT(done.accepted_tokens, 50);
    const int first_rows = done.generated_tokens - 1 - done.accepted_tokens;
    return rig.backend.computed - done.prompt_tokens - first_rows - done.drafted_tokens;
  };
  EXPECT_EQ(rows_run_again(true), 0);
  EXPECT_GT(rows_run_again(false), 50);
}

TEST(Speculation, SuccessorsStayWithinTheirLimitAndKeepWhatIsCommon) {
  Successors successors;
  const std::array<Token, 1> common = {5};
  for (Token rare = 0; rare < 400'000; ++rare) {
    if (rare % 100 == 0) successors.learn(common, std::array{Hint{rare % 300 == 0 ? 6 : 7, 1}});
    successors.learn(std::array{1, 2, 10 + rare}, std::array{Hint{8, 1}});
  }
  EXPECT_EQ(successors.bytes(), Successors::most_bytes);
  Ballot ballot;
  successors.vote(common, ballot);
  ASSERT_EQ(ballot.votes.size(), 2);
  EXPECT_EQ(ballot.votes[0].hint.token, 7);
  EXPECT_NEAR(ballot.votes[0].hint.share, 2.0 / 3, 0.1);
}

TEST(Speculation, ADraftModelReadsAPromptAgainForAnotherScope) {
  const auto read_again = [](const std::string& scope, bool reuses) {
    Rig rig(erratic(), roomy_options(), {}, {.is_on = true, .draft_model = erratic()});
    Request request = request_for(random_tokens(400, 7, 40), 20);
    request.reuse_prefix = reuses;
    rig.run(request);
    request.scope = scope;
    const int before = rig.draft_backend.computed;
    rig.run(request);
    return rig.draft_backend.computed - before >= 400;
  };
  EXPECT_FALSE(read_again("", true));
  EXPECT_TRUE(read_again("other", true));
  EXPECT_TRUE(read_again("", false));
}

TEST(Speculation, WhatAModelWroteHelpsOnlyTheSameClient) {
  const auto counting = [](std::span<const Token> tokens) { return tokens.back() + 1; };
  Rig rig({.vocabulary_size = wide_vocabulary, .favourite = counting}, roomy_options(), {}, {.is_on = true});
  const auto accepted = [&](const std::string& scope, bool reuses) {
    Request request = request_for({0}, 100);
    request.scope = scope;
    request.reuse_prefix = reuses;
    return rig.run(request).done().accepted_tokens;
  };
  EXPECT_EQ(accepted("a", true), 0);
  EXPECT_EQ(accepted("b", true), 0);
  EXPECT_EQ(accepted("a", false), 0);
  EXPECT_EQ(accepted("c", false), 0);
  EXPECT_EQ(accepted("c", true), 0);
  EXPECT_GT(accepted("a", true), 60);
}

}  // namespace
}  // namespace norma::engine
