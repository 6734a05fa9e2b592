#include "rig.h"
#include "support/errors.h"

namespace norma::engine {
namespace {

class EveryKind : public ::testing::TestWithParam<ToyModel> {};

INSTANTIATE_TEST_SUITE_P(Scheduler, EveryKind,
                         ::testing::Values(ToyModel{}, ToyModel{.window = 1}, ToyModel{.window = 70},
                                           ToyModel{.is_recurrent = true},
                                           ToyModel{.window = 20, .is_recurrent = true}));

/// Checks that under random loads each request gets what it would alone. Returns the sums of the counts.
Statistics check_crowds(ToyModel model) {
  Statistics sums;
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    SchedulerOptions options = roomy_options();
    options.sizes = {.batch_size = std::array{2, 7, 64, 300}[below(4)],
                     .context = 256 + below(2) * below(64),
                     .sequences = 1 + below(6),
                     .pages = 5 + below(4)};
    if (model.is_prefix_lm) options.sizes.batch_size = options.sizes.context;
    options.cached_prefixes = below(8);
    options.cache_bytes = below(12'000);
    Guessing guessing{.is_on = seed % 3 > 0};
    if (seed % 3 == 2) guessing.draft_model = ToyModel{.window = below(2) * 9, .is_recurrent = below(2) == 0};
    model.takes_trees = seed % 5 < 3;
    Rig rig(model, options, {}, guessing);

    std::vector<std::shared_ptr<Job>> jobs;
    std::vector<Token> text = random_tokens(256, seed);
    for (int i = 0; i < 10; ++i) {
      text[below(256)] = below(12);
      Request request = request_for({text.begin(), text.begin() + 1 + below(below(2) == 0 ? 60 : 256)},
                                    below(3) * below(70));
      request.sampling = {.temperature = static_cast<float>(below(2)), .seed = random()};
      request.completions = below(4) == 0 ? 3 : 1;
      request.reuse_prefix = below(8) > 0;
      if (below(8) == 0) request.prompt_logprobs = 0;
      if (i % 4 == 3) request.scope = "other";
      jobs.push_back(rig.submit(request));
      for (int steps = below(2) * below(30); steps > 0; --steps) rig.step();
      if (below(6) == 0) jobs[below(i + 1)]->cancelled = true;
    }
    rig.finish();
    EXPECT_EQ(rig.outcomes.size(), jobs.size());
    rig.check_outcomes();

    const Statistics after = rig.scheduler.statistics();
    EXPECT_EQ(after.pages_in_use, 0);
    EXPECT_LE(rig.backend.resident_pages(), after.pages_cached);
    const plan::Footprint bytes = model.footprint();
    EXPECT_LE(rig.backend.resident_pages() * (bytes.page - bytes.windowed) +
                  rig.backend.resident_windows() * bytes.windowed,
              options.cache_bytes);
    sums.drafted_tokens += after.drafted_tokens;
    sums.accepted_tokens += after.accepted_tokens;
    sums.cached_tokens += after.cached_tokens;
  }
  return sums;
}

TEST_P(EveryKind, AnyLoadGivesEachRequestWhatItWouldGetAlone) {
  const Statistics sums = check_crowds(GetParam());
  EXPECT_GT(sums.accepted_tokens, 1000);
  EXPECT_GT(sums.drafted_tokens, sums.accepted_tokens + 500);
  EXPECT_GT(sums.cached_tokens, 0);
}

TEST(Scheduler, LongRopeGoesByEachSequencesLengthUnderAnyLoad) {
  for (const int window : {0, 70}) {
    const Statistics sums = check_crowds({.window = window, .original_context = 100});
    EXPECT_GT(sums.accepted_tokens, 1000);
    EXPECT_GT(sums.cached_tokens, 0);
  }
}

TEST(Scheduler, ASequenceThatOutgrowsTheOriginalContextIsComputedOnceMore) {
  Rig rig({.original_context = 100});
  rig.run(request_for(random_tokens(90, 1), 31));
  EXPECT_EQ(rig.backend.computed, 100 + 120);
  rig.check_outcomes();
}

TEST(Scheduler, APrefixLmReadsEachPromptWholeUnderAnyLoad) {
  EXPECT_GT(check_crowds({.is_prefix_lm = true}).accepted_tokens, 1000);
}

TEST_P(EveryKind, RequestsThatFitOnlyOneAtATimeAllFinish) {
  SchedulerOptions options = roomy_options();
  options.sizes.context = 512;
  options.sizes.pages = 8;
  for (const bool guesses : {false, true}) {
    Rig rig(GetParam(), options, {}, {.is_on = guesses});
    for (unsigned i = 0; i < 4; ++i) rig.submit(request_for(random_tokens(30, i), 1000));
    rig.finish();
    rig.check_outcomes();
    EXPECT_GT(rig.scheduler.statistics().pauses, 0);
    for (const auto& [job, outcome] : rig.outcomes)
      EXPECT_EQ(outcome.ends.at(0).reason, FinishReason::ContextFull);
  }
}

TEST_P(EveryKind, ANewRequestDoesNotWaitForAllOfAnothersCompletions) {
  Rig rig(GetParam());
  Request many = request_for(random_tokens(20, 1), 10);
  many.completions = 40;
  rig.submit(many);
  rig.step();
  rig.submit(request_for(random_tokens(20, 2), 1));
  for (int step = 0; step < 30; ++step) rig.step();
  EXPECT_EQ(
      std::ranges::count_if(rig.outcomes, [](const auto& entry) { return entry.second.last.has_value(); }),
      1);
  rig.finish();
  rig.check_outcomes();
}

TEST_P(EveryKind, AShortRequestDoesNotWaitForALongPrefill) {
  for (const int copies : {1, 2}) {  // The second waits for the first, at the head of the line.
    Rig rig(GetParam());
    for (int copy = 0; copy < copies; ++copy) rig.submit(request_for(random_tokens(2000, 1), 1));
    rig.step();
    const auto brief = rig.submit(request_for(random_tokens(20, 2), 1));
    rig.step();
    EXPECT_LE(rig.backend.batch_sizes.back(), 20 + Scheduler::chunk_beside_streams);
    if (GetParam().is_recurrent) rig.step();  // It stops for a snapshot.
    EXPECT_TRUE(rig.outcomes[brief].last);
    rig.finish();
    rig.check_outcomes();
  }
}

TEST(Scheduler, ShortRequestsDoNotStarveALongOne) {
  Rig rig({});
  const auto lengthy = rig.submit(request_for(random_tokens(2000, 1), 1));
  for (unsigned step = 0; step < 16; ++step) {
    for (unsigned i = 0; i < 3; ++i) {
      Request brief = request_for(random_tokens(300, 2 + 3 * step + i), 1);
      brief.reuse_prefix = false;
      rig.submit(brief);
    }
    rig.step();
  }
  EXPECT_TRUE(rig.outcomes[lengthy].last);
}

TEST_P(EveryKind, APromptIsReusedAfterALongReply) {
  Rig rig(GetParam());
  const Request request = request_for(random_tokens(700, 1), 300);
  EXPECT_EQ(rig.run(request).done().cached_tokens, 0);
  EXPECT_GE(rig.run(request).done().cached_tokens, 690);
  rig.check_outcomes();
}

TEST_P(EveryKind, TheNextTurnComputesOnlyWhatIsNew) {
  SchedulerOptions options = roomy_options();
  options.cached_prefixes = 3;
  Rig rig(GetParam(), options);
  std::vector<Token> history = random_tokens(150, 1);
  for (int turn = 0, known = 0; turn < 5; ++turn) {
    const Outcome& outcome = rig.run(request_for(history, 41));
    EXPECT_GE(outcome.done().cached_tokens, known);
    history = joined(history, outcome.outputs.at(0).tokens);
    known = static_cast<int>(history.size()) - 1;
    history = joined(history, random_tokens(30, turn));
  }
  rig.check_outcomes();
}

TEST_P(EveryKind, ACommonOpeningIsKeptToTheTokenOnceItHasBeenSeenTwice) {
  Rig rig(GetParam());
  const auto cached = [&](Token first) {
    const auto prompt = joined(joined(random_tokens(333, 1), {first}), random_tokens(400, first));
    return rig.run(request_for(prompt, 3)).done().cached_tokens;
  };
  EXPECT_EQ(cached(0), 0);
  EXPECT_EQ(cached(1), GetParam().window > 0 || GetParam().is_recurrent ? 0 : 333);
  EXPECT_EQ(cached(2), 333);
  rig.check_outcomes();
}

TEST_P(EveryKind, MostOfALongTextIsReusedByItsSecondQuestion) {
  Rig rig(GetParam());
  const auto cached = [&](Token first) {
    const auto prompt = joined(joined(random_tokens(1100, 1), {first}), random_tokens(100, first));
    return rig.run(request_for(prompt, 3)).done().cached_tokens;
  };
  EXPECT_EQ(cached(0), 0);
  EXPECT_GE(cached(1), 1201 - 256);
  rig.check_outcomes();
}

TEST_P(EveryKind, AnAgentThatDropsItsReasoningComputesNoEarlierTurnAgain) {
  SchedulerOptions options = roomy_options();
  options.cached_prefixes = 6;  // Far fewer than one turn's calls leave.
  Rig rig(GetParam(), options);
  const std::vector<Token> opens_reasoning{0, 0};
  std::vector<Token> history = random_tokens(100, 1);
  for (int turn = 0, known = 0; turn < 3; ++turn) {
    std::vector<Token> prompt = joined(history, opens_reasoning);
    for (int call = 0; call < 8; ++call) {
      const Outcome& outcome = rig.run(request_for(prompt, 10));
      EXPECT_GE(outcome.done().cached_tokens, known) << "turn " << turn << ", call " << call;
      prompt = joined(prompt, outcome.outputs.at(0).tokens);
      known = static_cast<int>(prompt.size()) - 1;
      prompt = joined(prompt, random_tokens(12, call));
    }
    known = static_cast<int>(history.size()) - 8;
    history = joined(joined(history, {1}), random_tokens(90, turn));
  }
  rig.check_outcomes();
}

TEST_P(EveryKind, CompletionsShareOnePrefillEvenWithNoCache) {
  SchedulerOptions options = roomy_options();
  options.cached_prefixes = 0;
  Rig rig(GetParam(), options);
  Request request = request_for(random_tokens(300, 1), 5);
  request.completions = 9;
  rig.run(request);
  EXPECT_EQ(rig.backend.computed, 300 + 9 * 4);
  EXPECT_EQ(rig.backend.resident_pages(), 0);
  rig.check_outcomes();
}

TEST_P(EveryKind, EqualPromptsThatArriveTogetherAreComputedOnce) {
  Rig rig(GetParam());
  for (int i = 0; i < 4; ++i) rig.submit(request_for(random_tokens(200, 1), 2));
  rig.finish();
  EXPECT_LE(rig.backend.computed, 200 + 4 * 10);
  rig.check_outcomes();
}

/// What the sender of a guess can see: the tokens that were cached, and the steps that it took, each time.
std::vector<int> seen_by_guesser(const ToyModel& model, const Request& secret, int head_start,
                                 const Request& guess) {
  Rig rig(model);
  rig.submit(secret);
  for (int step = 0; step < head_start; ++step) rig.step();
  std::vector<int> seen;
  for (int round = 0; round < 3; ++round) {
    const auto job = rig.submit(guess);
    int steps = 0;
    for (; !rig.outcomes[job].last; ++steps) rig.step();
    seen.insert(seen.end(), {rig.outcomes[job].done().cached_tokens, steps});
  }
  rig.finish();
  rig.check_outcomes();
  return seen;
}

TEST_P(EveryKind, ARightGuessAtAnotherScopesPromptLooksLikeAWrongOne) {
  const Request guess = request_for(random_tokens(700, 1), 2);
  const auto shows = [&](const Request& sent, const Request& tried, int head_start) {
    Request other = sent;
    other.prompt = random_tokens(700, 2);
    return seen_by_guesser(GetParam(), sent, head_start, tried) !=
           seen_by_guesser(GetParam(), other, head_start, tried);
  };
  // The secret is queued, in its prompt, generating, or stored.
  for (const int head_start : {0, 1, 5, 50}) {
    SCOPED_TRACE(head_start);
    const Request open = request_for(guess.prompt, 20);
    Request scoped = open;
    scoped.scope = "alpha";
    Request opted_out = open;
    opted_out.reuse_prefix = false;
    EXPECT_TRUE(shows(open, guess, head_start));
    EXPECT_FALSE(shows(scoped, guess, head_start));
    EXPECT_FALSE(shows(opted_out, guess, head_start));
    EXPECT_FALSE(shows(open, opted_out, head_start));
    EXPECT_FALSE(shows(opted_out, opted_out, head_start));
  }
}

TEST_P(EveryKind, EachScopeKeepsItsOwnCopyOfAPrefix) {
  Rig rig(GetParam());
  const auto cached = [&](const std::string& scope, int length) {
    Request request = request_for(random_tokens(length, 1), 0);
    request.scope = scope;
    return rig.run(request).done().cached_tokens;
  };
  EXPECT_EQ(cached("alpha", 200), 0);
  EXPECT_EQ(cached("beta", 300), 0);  // It would cover alpha's, and be covered by the next.
  EXPECT_EQ(cached("gamma", 100), 0);
  EXPECT_GT(cached("alpha", 200), 190);
  EXPECT_GT(cached("gamma", 100), 90);
}

TEST_P(EveryKind, ARequestThatOptsOutLeavesNoPageAndStillSharesItsPrefill) {
  Rig rig(GetParam());
  Request request = request_for(random_tokens(300, 1), 5);
  request.completions = 3;
  request.reuse_prefix = false;
  rig.run(request);
  EXPECT_EQ(rig.backend.computed, 300 + 3 * 4);
  EXPECT_EQ(rig.backend.resident_pages(), 0);
}

TEST(Scheduler, WindowedLayersKeepOnlyTheirWindow) {
  Rig rig({.window = 100});
  rig.submit(request_for(random_tokens(1000, 1), 600));
  int most = 0;
  while (!rig.scheduler.is_idle()) {
    rig.step();
    most = std::max(most, rig.backend.resident_windows());
  }
  EXPECT_EQ(rig.backend.resident_pages(), 26);  // With the page that the end of the prompt does not share.
  EXPECT_LE(most, 8);                           // Four there, and four at the end.
}

TEST(Scheduler, AStreamGetsATokenFromEveryBatchOfALongPrefill) {
  Rig rig({});
  const auto stream = rig.submit(request_for({1, 2, 3}, 100));
  rig.step();
  const auto newcomer = rig.submit(request_for(random_tokens(1000, 1), 1));
  for (size_t count = 2; !rig.outcomes[newcomer].last; ++count) {
    rig.step();
    ASSERT_EQ(rig.outcomes[stream].outputs[0].tokens.size(), count);
    EXPECT_LE(rig.backend.batch_sizes.back(), 1 + Scheduler::chunk_beside_streams);
  }
}

TEST(Scheduler, ACompletionThatWaitsKeepsWhatMirostatHasLearned) {
  Rig rig({});
  Request request = request_for(random_tokens(5, 1), 10);
  request.sampling = {.temperature = 2, .seed = 0};
  request.sampling.mirostat = {.version = 2, .tau = 2, .eta = 1};
  request.completions = 8;
  const std::vector<Output> together = rig.run(request).outputs;
  request.completions = 1;
  for (int index = 0; index < 8; ++index) {
    request.sampling.seed = index;
    EXPECT_EQ(rig.run(request).outputs[0].tokens, together[index].tokens);
  }
}

TEST(Scheduler, APromptThatIsScoredNeverHasAllItsLogitsAtOnce) {
  constexpr int vocabulary_size = 150'000;
  Rig rig({.vocabulary_size = vocabulary_size});
  Request request = request_for(random_tokens(70, 1), 1);
  request.prompt_logprobs = 0;
  EXPECT_EQ(rig.run(request).prompt_logprobs.size(), 69);
  EXPECT_LE(std::ranges::max(rig.backend.batch_sizes) * vocabulary_size * sizeof(float), 20 << 20);
  rig.run(request_for(random_tokens(500, 2), 1));
  EXPECT_GT(rig.backend.batch_sizes.back(), 490);
}

TEST(Scheduler, ACancelStopsAPrefillAtOnceAndWhatWasDoneIsKept) {
  Rig rig({});
  const Request request = request_for(random_tokens(2000, 1), 5);
  const auto job = rig.submit(request);
  rig.step();
  job->cancelled = true;
  rig.step();
  EXPECT_TRUE(rig.scheduler.is_idle());
  EXPECT_EQ(rig.backend.computed, 512);
  EXPECT_EQ(rig.run(request).done().cached_tokens, 512);
  rig.check_outcomes();
}

TEST(Scheduler, TheLeastRecentlyUsedPrefixGoesFirstAndFromItsEnd) {
  SchedulerOptions options = roomy_options();
  options.cache_bytes = 10 * ToyModel{}.footprint().page;
  Rig rig({}, options);
  const auto cached = [&](Token first) {
    return rig.run(request_for(joined({first}, random_tokens(255, 1)), 0)).done().cached_tokens;
  };
  for (const Token first : {0, 1, 0, 2}) cached(first);
  EXPECT_EQ(cached(0), 255);
  EXPECT_EQ(cached(1), 128);
}

TEST(Scheduler, LogitsThatAreNotFiniteFailOnlyTheirOwnRequest) {
  Rig rig({.favourite = [](std::span<const Token>) { return 1; }});
  rig.backend.poison = 7;
  const auto bad = rig.submit(request_for({5, 7}, 9));
  rig.submit(request_for({1, 2}, 9));
  rig.finish();
  EXPECT_THAT(std::get<Failed>(*rig.outcomes[bad].last).message, ::testing::HasSubstr("finite"));
  rig.outcomes.erase(bad);
  rig.check_outcomes();
}

TEST(Scheduler, ItOutlivesAFailureOfTheBackEnd) {
  Rig rig({});
  rig.backend.before_batch = [] { fail("the device is gone"); };
  EXPECT_EQ(std::get<Failed>(*rig.run(request_for({1, 2}, 9)).last).message, "the device is gone");
  rig.backend.before_batch = {};
  EXPECT_EQ(rig.run(request_for({1, 2}, 9)).done().cached_tokens, 0);
}

TEST(Scheduler, BadRequestsAreRefusedBeforeTheyAreQueued) {
  Rig rig({});
  const auto submitting = [&](const Request& request) { return [&rig, request] { rig.submit(request); }; };
  EXPECT_THROW(submitting({.prompt = random_tokens(2049, 1)})(), ContextExceeded);
  EXPECT_THAT(submitting({}), testing::FailsWith("prompt is empty"));
  EXPECT_THAT(submitting({.prompt = {12}}), testing::FailsWith("token 12"));
  EXPECT_THAT(submitting({{.completions = 0}, {1}}), testing::FailsWith("completions"));
  EXPECT_THAT(submitting({{.max_tokens = -1}, {1}}), testing::FailsWith("limit on tokens"));
  EXPECT_THAT(submitting({{.sampling = {.top_p = 2}}, {1}}), testing::FailsWith("top-p"));
  EXPECT_TRUE(rig.scheduler.is_idle());
}

}  // namespace
}  // namespace norma::engine
