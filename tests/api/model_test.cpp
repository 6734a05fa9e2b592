// What only C++ can see of the API. tests/python/library has the rest.

#include "norma/model.h"

#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "support/fixtures.h"

namespace norma {
namespace {

using Tokens = std::vector<Token>;

/// It has no vocabulary, so nothing ends its text before the context is full.
Model tiny_model(ModelOptions options = {}) {
  options.threads = 1;
  options.key_type = options.value_type = CacheType::F32;
  return Model(testing::fixture_folder() / "llama.gguf", options);
}

constexpr int endless = 1 << 20;

void wait_until_idle(const Model& model) {
  while (model.statistics().running + model.statistics().waiting > 0) std::this_thread::yield();
}

TEST(Model, LogitsAreThoseOfLlamaCppHoweverThePromptIsCut) {
  const testing::Fixture fixture("llama");
  for (const int batch_size : {1, 5, 512}) {
    const Model model = tiny_model({.batch_size = batch_size});
    model.complete(fixture.tokens, {.max_tokens = 1});  // The cache must not spare it any position.
    const Logits logits = model.logits(fixture.tokens);
    ASSERT_EQ(logits.size(), fixture.tokens.size());
    for (size_t i = 0; i < fixture.logits.size(); ++i) ASSERT_NEAR(logits.values[i], fixture.logits[i], 1e-4);
  }
}

TEST(Model, ThreadsAndListsWaitForRoomAndGetWhatEachWouldAlone) {
  const Model model = tiny_model({.sequences = 2, .max_waiting = 0});
  const GenerateOptions options{.max_tokens = 6, .sampling = {.temperature = 2, .seed = 7}};
  std::vector<Prompt> prompts;
  std::vector<Tokens> alone;
  for (Token token = 1; token < 12; ++token) {
    prompts.emplace_back(Tokens(token, token));
    alone.push_back(model.complete(prompts.back(), options).outputs[0].tokens);
  }
  ASSERT_NE(alone[0], alone[1]);

  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      uint64_t done = 0;
      const auto count = [&](const Progress& progress) { EXPECT_EQ(progress.done, ++done); };
      const std::vector<Result> results = model.complete_all(prompts, options, {.on_progress = count});
      EXPECT_EQ(done, prompts.size());
      for (size_t i = 0; i < prompts.size(); ++i) EXPECT_EQ(results.at(i).outputs[0].tokens, alone[i]);
    });
  }
}

TEST(Model, CallbacksRunOnTheCallersThreadAndStopTheWork) {
  const Model model = tiny_model({.context = endless});
  int events = 0;
  const Callbacks cancelling{.on_event =
                                 [&, caller = std::this_thread::get_id()](size_t, const Event&) {
                                   EXPECT_EQ(std::this_thread::get_id(), caller);
                                   ++events;
                                 },
                             .is_cancelled = [&] { return events > 3; }};
  EXPECT_THROW(model.complete(Tokens{1}, {}, cancelling), Interrupted);
  EXPECT_THROW(model.complete(Tokens{1}, {}, {.on_event = [](size_t, const Event&) { throw 42; }}), int);
  wait_until_idle(model);
  EXPECT_EQ(model.complete(Tokens{1}, {.max_tokens = 2}).totals.generated_tokens, 2);
}

TEST(Model, AStreamOutlivesItsModelAndAddsUpToTheResult) {
  const GenerateOptions options{.max_tokens = 20, .sampling = {.seed = 1}, .completions = 2};
  Stream stream = tiny_model().stream(Tokens{1, 2}, options);
  Result result;
  while (const std::optional<Event> event = stream.next()) result.add(*event);
  EXPECT_TRUE(stream.is_over());
  EXPECT_EQ(result.outputs.at(1).tokens, tiny_model().complete(Tokens{1, 2}, options).outputs.at(1).tokens);
}

TEST(Model, AListenerThatThrowsStillGetsItsLastEvent) {
  const Model model = tiny_model({.context = endless, .sequences = 1, .max_waiting = 0});
  std::promise<Event> last;
  Ticket ticket = model.submit(Tokens{1}, {}, [&](const Event& event) {
    if (is_last(event)) last.set_value(event);
    throw Error("a fault of the host's");
  });
  EXPECT_THROW(model.stream(Tokens{1}), QueueFull);
  ticket.cancel();
  EXPECT_TRUE(std::holds_alternative<Cancelled>(last.get_future().get()));
}

TEST(Model, AListIsCheckedBeforeAnyOfItRuns) {
  const Model model = tiny_model({.context = 8});
  try {
    model.complete_all({Tokens{1}, Tokens{1}, Tokens(9, 1)});
    FAIL();
  } catch (const InputTooLong& error) {
    EXPECT_EQ(error.input, 2);
  }
  EXPECT_THROW(model.complete_all({Tokens{1}, Tokens{-1}}), Error);
  EXPECT_THROW(model.complete(chat::Prompt{"made by hand", {1}, nullptr}), Error);
  EXPECT_THROW(model.complete("text"), Error);
  EXPECT_EQ(model.statistics().batches, 0);
}

}  // namespace
}  // namespace norma
