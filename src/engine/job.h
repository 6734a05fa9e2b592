#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "engine/completion.h"

namespace norma::engine {

/// A request that has been checked. Only `cancelled` is for other threads than the scheduler's.
struct Job {
  using Clock = std::chrono::steady_clock;

  Request request;
  Listener listener = {};
  std::atomic<bool> cancelled = false;

  /// The completions that have no sequence yet, in order.
  std::deque<Completion> unstarted = {};
  int unfinished = 0;
  enum class Stage { Queued, Prompt, Generating, Over } stage = Stage::Queued;
  Clock::time_point stage_began = Clock::now();
  std::vector<text::Logprobs> prompt_logprobs = {};
  Done totals = {};

  /// Returns how long the stage before took.
  Seconds enter(Stage next) {
    stage = next;
    const Clock::time_point now = Clock::now();
    return now - std::exchange(stage_began, now);
  }
};

/// Turns requests into jobs, on any thread, so that compiling a grammar does not hold up the model.
class Reception {
 public:
  Reception(int vocabulary_size, int context, std::optional<text::Tokenizer> tokenizer)
      : vocabulary_size_(vocabulary_size), context_(context), tokenizer_(std::move(tokenizer)) {}

  /// An Error if the model has no vocabulary.
  const text::Tokenizer& tokenizer() const;

  /// Throws ContextExceeded, or an Error for anything else that is wrong.
  std::shared_ptr<Job> accept(Request request) const;

 private:
  void check(const Request& request) const;
  const grammar::Lexicon& lexicon() const;

  int vocabulary_size_;
  int context_;
  std::optional<text::Tokenizer> tokenizer_;
  mutable std::mutex lexicon_mutex_;
  mutable std::optional<grammar::Lexicon> lexicon_;  // Made for the first grammar.
};

}  // namespace norma::engine
