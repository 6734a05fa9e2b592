#pragma once

#include <map>
#include <random>

#include "base/match.h"
#include "engine/speculation/draft_model.h"
#include "toy_model.h"

namespace norma::engine {

/// The tokens of one completion, and for each its logprob and the best one.
struct Output {
  std::vector<Token> tokens;
  std::vector<float> logprobs;

  void add(Token token, const std::optional<Logprobs>& found) {
    tokens.push_back(token);
    if (found) logprobs.insert(logprobs.end(), {found->chosen, found->top.at(0).logprob});
  }

  bool operator==(const Output&) const = default;
  friend void PrintTo(const Output& output, std::ostream* out) {
    *out << ::testing::PrintToString(output.tokens);
  }
};

/// All that a request's listener was told.
struct Outcome {
  std::vector<Output> outputs;
  std::vector<float> prompt_logprobs;
  std::string text;
  std::vector<Finished> ends;
  std::optional<Event> last;

  void add(const Event& event) {
    EXPECT_FALSE(last) << "an event came after the last";
    if (is_last(event)) last = event;
    match(
        event,
        [&](const Started& start) {
          for (const Logprobs& found : start.prompt_logprobs) prompt_logprobs.push_back(found.chosen);
        },
        [&](const Generated& next) {
          outputs.resize(std::max<size_t>(outputs.size(), next.completion + 1));
          outputs[next.completion].add(next.token, next.logprobs);
          text += next.text;
        },
        [&](const Finished& end) {
          ends.push_back(end);
          text += end.text;
        },
        [](const auto&) {});
  }

  const Done& done() const { return std::get<Done>(last.value()); }
};

/// What a request should give, worked out with no scheduler and no cache.
inline Outcome expected_from(const Request& request, int context, const auto& logits_after) {
  Outcome outcome;
  const std::span prompt(request.prompt);
  for (size_t i = 1; request.prompt_logprobs && i < prompt.size(); ++i)
    outcome.prompt_logprobs.push_back(text::logprobs(logits_after(prompt.first(i)), prompt[i], 0).chosen);
  const int count = std::min<int>(request.max_tokens.value_or(context), context - prompt.size());
  for (int index = 0; count > 0 && index < request.completions; ++index) {
    SamplingOptions options = request.sampling;
    options.seed = options.seed.value_or(0) + index;
    text::Sampler sampler(options);
    Output& output = outcome.outputs.emplace_back();
    for (std::vector<Token> tokens = request.prompt; std::ssize(output.tokens) < count;) {
      const std::vector<float> logits = logits_after(tokens);
      tokens.push_back(sampler.sample(logits, tokens));
      output.add(tokens.back(), text::logprobs(logits, tokens.back(), 1));
    }
  }
  return outcome;
}

inline std::vector<Token> random_tokens(int count, unsigned seed, int vocabulary_size = 12) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary_size);
  return tokens;
}

inline std::vector<Token> joined(std::vector<Token> first, const std::vector<Token>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Request request_for(std::vector<Token> prompt, int max_tokens) {
  return {{.max_tokens = max_tokens, .logprobs = 1}, std::move(prompt)};
}

inline SchedulerOptions roomy_options() {
  return {.sizes = {.batch_size = 512, .context = 2048, .sequences = 4, .pages = 128},
          .footprint = {},
          .vocabulary_size = 0,
          .cached_prefixes = 256,
          .cache_bytes = UINT64_MAX};
}

struct Guessing {
  bool is_on = false;
  std::optional<ToyModel> draft_model = {};
};

/// A scheduler on a toy model.
class Rig {
 public:
  explicit Rig(const ToyModel& model, const SchedulerOptions& options = roomy_options(),
               std::optional<text::Tokenizer> tokenizer = {}, const Guessing& guessing = {})
      : backend(model, options.sizes),
        draft_backend(guessing.draft_model.value_or(model), options.sizes),
        scheduler(backend, completed(options, model),
                  guessing.is_on ? speculator(guessing.draft_model, options.sizes) : nullptr),
        model_(model),
        context_(options.sizes.context),
        inputs_(model.vocabulary_size, context_, std::move(tokenizer), options.grammars) {}

  std::shared_ptr<Job> submit(Request request) {
    const std::shared_ptr<Job> job = inputs_.accept(std::move(request));
    scheduler.submit(job);
    return job;
  }

  void step() {
    for (const auto& [job, event] : scheduler.step()) outcomes[job].add(event);
  }

  void finish() {
    for (int steps = 0; !scheduler.is_idle(); ++steps) {
      ASSERT_LT(steps, 100'000) << "the scheduler is stuck";
      step();
    }
  }

  const Outcome& run(Request request) {
    const std::shared_ptr<Job> job = submit(std::move(request));
    finish();
    return outcomes[job];
  }

  /// Each job that was not cancelled gave what the model would alone.
  void check_outcomes() const {
    for (const auto& [job, outcome] : outcomes) {
      const Request& request = job->request;
      const Outcome expected = expected_from(
          request, context_, [&](std::span<const Token> tokens) { return model_.logits(tokens, request); });
      ASSERT_TRUE(outcome.last);
      if (std::holds_alternative<Cancelled>(*outcome.last)) {
        EXPECT_TRUE(job->cancelled);
        continue;
      }
      ASSERT_TRUE(std::holds_alternative<Done>(*outcome.last));
      EXPECT_EQ(outcome.outputs, expected.outputs);
      EXPECT_EQ(outcome.prompt_logprobs, expected.prompt_logprobs);
      EXPECT_EQ(std::ssize(outcome.ends), job->request.completions);
    }
  }

  ToyBackend backend;
  ToyBackend draft_backend;
  Scheduler scheduler;
  std::map<std::shared_ptr<Job>, Outcome> outcomes;

 private:
  static SchedulerOptions completed(SchedulerOptions options, const ToyModel& model) {
    options.footprint = model.footprint();
    options.vocabulary_size = model.vocabulary_size;
    options.original_context = model.original_context;
    options.is_prefix_lm = model.is_prefix_lm;
    return options;
  }

  std::unique_ptr<Speculator> speculator(const std::optional<ToyModel>& draft,
                                         const plan::BackendOptions& sizes) {
    draft_backend.clock = backend.clock;
    draft_backend.cost = [](int) { return 0.05; };
    const Stopwatch now = [clock = backend.clock] { return *clock; };
    auto drafter = draft ? std::make_unique<DraftModel>(draft_backend, sizes, draft->footprint(),
                                                        draft->vocabulary_size, now)
                         : nullptr;
    return std::make_unique<Speculator>(SpeculatorOptions{.now = now, .drafter = std::move(drafter)});
  }

  ToyModel model_;
  int context_;
  InputProcessor inputs_;
};

}  // namespace norma::engine
