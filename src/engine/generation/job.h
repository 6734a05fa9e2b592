#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "engine/constraints/grammar_cache.h"
#include "engine/generation/completion.h"
#include "engine/images/prompt_images.h"

namespace norma::engine {

/// A request that has been checked. Only `cancelled` is for other threads than the scheduler's.
struct Job {
  using Clock = std::chrono::steady_clock;

  Request request;
  Scope scope = {};
  GrammarCache::Shared grammar = {};
  PromptImages images = {};
  Listener listener = {};
  std::atomic<bool> cancelled = false;

  /// The completions that have no sequence yet, in order.
  std::deque<Completion> unstarted = {};
  int unfinished = 0;
  enum class Stage { Queued, Prompt, Generating, Over } stage = Stage::Queued;
  Clock::time_point stage_began = Clock::now();
  std::vector<Logprobs> prompt_logprobs = {};
  int scored = 0;  // Positions of a prompt that wants every one, whose logits have been used.
  Done totals = {};
  bool is_stalled = false;  // By a SlowMask, which meanwhile has its matchers and the next member.
  Seconds slow_time{};

  bool scores_prompt() const { return request.wants_every_position() && stage != Stage::Generating; }

  /// Returns how long the stage before took.
  Seconds enter(Stage next) {
    stage = next;
    const Clock::time_point now = Clock::now();
    return now - std::exchange(stage_began, now);
  }
};

/// What requests' grammars may take of the machine.
struct GrammarLimits {
  std::shared_ptr<SlowLane> slow_lane = std::make_shared<SlowLane>();
  Allowance::Rate allowance = {};
  uint64_t compiled_bytes = 128 << 20;
  uint64_t learned_bytes = grammar::Matcher::learned_bytes_limit;  // For each sequence, between its masks.
  uint64_t slow_mask_bytes = 128 << 20;                            // For all that are being made.
};

/// How a model takes images.
struct Sight {
  ImageEncoder* encoder = nullptr;  // Null if it takes none.
  bool sees_images_whole = false;
};

/// Turns requests into jobs, on any thread, so that compiling a grammar does not hold up the model.
class InputProcessor {
 public:
  InputProcessor(int vocabulary_size, int context, std::optional<text::Tokenizer> tokenizer,
                 const GrammarLimits& limits = {}, Sight sight = {})
      : vocabulary_size_(vocabulary_size),
        context_(context),
        tokenizer_(std::move(tokenizer)),
        sight_(sight),
        learned_bytes_(limits.learned_bytes),
        grammars_(limits.compiled_bytes, limits.slow_lane) {}

  /// An Error if the model has no vocabulary.
  const text::Tokenizer& tokenizer() const;

  /// Throws ContextExceeded, a FieldError for the "constraint", the "functions" or the "images", or else an
  /// Error. A costly grammar waits for its turn and for memory, if it may.
  std::shared_ptr<Job> accept(Request request, bool may_wait = true) const;

 private:
  void check(const Request& request) const;
  const grammar::Lexicon& lexicon() const;
  PromptImages images_of(const Request& request, const Scope& scope) const;
  GrammarCache::Shared compiled(const Constraint& constraint, const Scope& scope, bool may_wait) const;
  GrammarCache::Shared grammar_for(Request& request, const Scope& scope, bool may_wait) const;

  int vocabulary_size_;
  int context_;
  std::optional<text::Tokenizer> tokenizer_;
  Sight sight_;
  uint64_t learned_bytes_;
  mutable GrammarCache grammars_;
  mutable std::atomic<uint64_t> private_scopes_ = 0;
  mutable std::mutex lexicon_mutex_;
  mutable std::optional<grammar::Lexicon> lexicon_;  // Made for the first grammar.
};

}  // namespace norma::engine
