#include "engine/engine.h"

#include <latch>
#include <thread>

#include "engine/loading/feed.h"
#include "rig.h"
#include "support/events.h"
#include "support/fixtures.h"

namespace norma::engine {
namespace {

/// On the CPU even where there is a GPU, and with one thread.
LoadOptions on_cpu(ModelOptions options) {
  options.threads = 1;
  options.backend = BackendKind::Cpu;
  return options;
}

Outcome outcome_of(Engine& engine, const Request& request) {
  Outcome outcome;
  for (const Event& event : testing::events_of(engine, request)) outcome.add(event);
  return outcome;
}

/// Feeds a model one token at a time, on pages of its own.
Outcome plainly_decoded(const std::shared_ptr<const gguf::File>& file, const Request& request, int context) {
  ModelRunner model(file, on_cpu({.context = context, .sequences = 1}));
  Feed feed(model, 0, context);
  size_t fed = 0;
  return expected_from(request, context, [&](std::span<const Token> tokens) {
    if (tokens.size() <= fed) feed.reset(), fed = 0;
    std::vector<float> row;
    feed.append(tokens.subspan(std::exchange(fed, tokens.size())), 1,
                [&](plan::Outputs logits) { row.assign(logits[0].begin(), logits[0].end()); });
    return row;
  });
}

class OnFixture : public ::testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Engine, OnFixture,
                         ::testing::Values("llama", "gemma3", "gemma4", "gpt-oss", "qwen35", "deepseek32",
                                           "nemotron_h", "mamba", "lfm2", "kimi-linear", "rwkv7", "qwen4exp",
                                           "glm5-next", "deepseek4", "deepseek41"));

INSTANTIATE_TEST_SUITE_P(RareLayers, OnFixture, ::testing::Values("inkling2_loop", "minimax-m3"));

TEST_P(OnFixture, ClientsInACrowdedCacheGetTheBitsOfPlainDecoding) {
  constexpr int context = 320;
  const auto file = testing::Fixture(GetParam()).file;
  Engine engine(
      file,
      on_cpu({.context = context, .batch_size = 50, .sequences = 4, .cache_tokens = 7 * plan::page_size}));
  const std::vector<Token> opening = random_tokens(170, 0, engine.model().vocabulary_size());

  std::vector<std::jthread> clients;
  clients.reserve(6);
  for (unsigned i = 0; i < 6; ++i) {
    clients.emplace_back([&, i] {
      Request request =
          request_for(joined(i < 5 ? opening : std::vector<Token>{}, random_tokens(9, i % 3)), 90);
      request.sampling = {.temperature = static_cast<float>(i % 2), .seed = i};
      request.completions = i == 1 ? 3 : 1;
      if (i == 4) request.prompt_logprobs = 1;
      const Outcome expected = plainly_decoded(file, request, context);
      for (int round = 0; round < 2; ++round) {
        const Outcome outcome = outcome_of(engine, request);
        EXPECT_EQ(outcome.outputs, expected.outputs);
        EXPECT_EQ(outcome.prompt_logprobs, expected.prompt_logprobs);
      }
    });
  }
  clients.clear();
  EXPECT_GT(engine.statistics().cached_tokens, 0);
  EXPECT_EQ(engine.statistics().pages_in_use, 0);
}

TEST_P(OnFixture, GuessesChangeNoBit) {
  constexpr int context = 256;
  const auto file = testing::Fixture(GetParam()).file;
  ModelRunner model(file, on_cpu({.context = context, .sequences = 1}));
  ModelRunner draft(file, on_cpu({.context = context, .sequences = 1}));
  const plan::Footprint bytes = plan::footprint(model.plan(), model.options());
  const int vocabulary_size = model.vocabulary_size();
  const Stopwatch stopped = [] { return Seconds{}; };  // So the draft model takes no time.

  for (const bool has_draft_model : {false, true}) {
    auto drafter = has_draft_model ? std::make_unique<DraftModel>(draft.backend(), draft.options(), bytes,
                                                                  vocabulary_size, stopped)
                                   : nullptr;
    double ticks = 0;  // Every step takes as long, so guesses are free.
    Scheduler scheduler(model.backend(), {model.options(), bytes, vocabulary_size, 4, UINT64_MAX},
                        std::make_unique<Speculator>(SpeculatorOptions{
                            .now = [&] { return Seconds(++ticks); }, .drafter = std::move(drafter)}));
    int accepted = 0;
    for (const float temperature : {0.0f, 0.8f}) {
      Request request = request_for(random_tokens(40, 0), 200);
      request.sampling = {.top_k = 2, .temperature = temperature};
      scheduler.submit(InputProcessor(vocabulary_size, context, {}).accept(request));
      Outcome outcome;
      while (!scheduler.is_idle()) {
        for (const Notice& notice : scheduler.step()) outcome.add(notice.event);
      }
      EXPECT_EQ(outcome.outputs, plainly_decoded(file, request, context).outputs);
      accepted += outcome.done().accepted_tokens;
    }
    EXPECT_GT(accepted, has_draft_model ? 200 : 0);
  }
}

TEST(Engine, TheReferenceBackEndSharesPagesAndStateToo) {
  for (const char* name : {"gemma3", "qwen35"}) {
    const auto file = testing::Fixture(name).file;
    Engine engine(file, ModelOptions{.context = 256, .sequences = 1, .backend = BackendKind::Reference});
    const Request request = request_for(random_tokens(150, 0), 4);
    const Outcome cold = outcome_of(engine, request);
    const Outcome warm = outcome_of(engine, request);
    EXPECT_EQ(warm.outputs, cold.outputs);
    EXPECT_GE(warm.done().cached_tokens, 140);
  }
}

TEST(Engine, AListenerThatThrowsEndsOnlyItsOwnRequest) {
  Outcome spoilt;
  {
    Engine engine(testing::Fixture("llama").file, on_cpu({.sequences = 2}));
    const Ticket ticket = engine.submit(request_for({1, 2}, 9), [&](const Event& event) {
      if (std::holds_alternative<Generated>(event)) throw std::bad_alloc();
      spoilt.add(event);
    });
    EXPECT_EQ(outcome_of(engine, request_for({3, 4}, 9)).done().generated_tokens, 9);
  }
  EXPECT_THROW(std::rethrow_exception(std::get<Failed>(spoilt.last.value()).cause), std::bad_alloc);
}

TEST(Engine, TheQueueIsBoundedAndEveryAcceptedRequestEnds) {
  std::latch gate(1);
  std::vector<Outcome> outcomes(3);
  std::vector<Ticket> tickets;
  {
    Engine engine(testing::Fixture("llama").file,
                  on_cpu({.context = 4096, .sequences = 1, .max_waiting = 2}));
    for (Outcome& outcome : outcomes) {
      tickets.push_back(engine.submit({.prompt = {1, 2}}, [&](const Event& event) {
        gate.wait();
        outcome.add(event);
      }));
    }
    EXPECT_THROW(outcome_of(engine, {.prompt = {1, 2}}), QueueFull);
    tickets[0] = {};
    gate.count_down();
  }
  EXPECT_TRUE(std::holds_alternative<Cancelled>(outcomes[0].last.value()));
  for (const Outcome& outcome : outcomes) EXPECT_TRUE(outcome.last);
}

}  // namespace
}  // namespace norma::engine
