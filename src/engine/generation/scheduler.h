#pragma once

#include <list>

#include "engine/constraints/slow_mask.h"
#include "engine/generation/job.h"
#include "engine/kv_cache/prefix_cache.h"
#include "engine/kv_cache/stored_prefixes.h"
#include "engine/speculation/speculator.h"

namespace norma::engine {

struct SchedulerOptions {
  plan::BackendOptions sizes;
  plan::Footprint footprint;
  int vocabulary_size;
  int cached_prefixes;
  uint64_t cache_bytes;
  GrammarLimits grammars = {};
  int original_context = INT_MAX;  // As plan::original_context() gives it.
  bool is_prefix_lm = false;       // Then a batch must have room for the context.
  int image_width = 0;             // Of a tower's row, if the model takes images.
  std::shared_ptr<PrefixStore> store = {};
  bool has_spare_processor = false;  // On which the store can be written.
  std::string identity = {};         // As StoredPrefixes takes it.
  HeadCache head = {};               // If there is one, the model's last output is its features.
};

struct Notice {
  std::shared_ptr<Job> job;
  Event event;
};

/// Decides what each batch holds. The oldest sequence always runs, so every job finishes.
class Scheduler {
 public:
  /// The most tokens of prompts in a batch for which a reader is waiting.
  static constexpr int chunk_beside_streams = 128;

  /// The same for a batch with a prompt that wants the logits of every position, which are long rows.
  static int chunk_when_scoring(int vocabulary_size) {
    return std::max(32, (16 << 20) / (vocabulary_size * static_cast<int>(sizeof(float))));
  }

  /// With no speculator, nothing is guessed.
  Scheduler(plan::Backend& backend, const SchedulerOptions& options, std::unique_ptr<Speculator> speculator);

  void submit(std::shared_ptr<Job> job);
  bool is_idle() const { return running_.empty() && waiting_.empty(); }
  /// Then it needs steps even when it is idle.
  bool is_storing() const { return stored_ && stored_->is_writing(); }

  /// Ends the jobs that were cancelled, and runs one batch. If all are stalled, it waits briefly instead.
  std::vector<Notice> step();

  Statistics statistics() const;

 private:
  using Stage = Job::Stage;

  struct Sequence {
    std::shared_ptr<Job> job;
    Completion completion;
    Prefix prefix;                      // The part of its tokens that has been computed.
    int slot = 0;                       // The back end's sequence, while it runs.
    std::vector<int> checkpoints = {};  // Lengths at which to leave a prefix in the cache.
    int anchor = 0;                     // The one of them that is an anchor there, if any.
    GuessTree::Rows input = {};         // In this batch. It has parents only if it has guesses.
    int wanted = 0;
    std::optional<Guesser> guesser = {};
    Allowance allowance = {};
    std::unique_ptr<SlowMask> slow_mask = {};
    bool awaits_image = false;
    std::unique_ptr<PrefixReading> reading = {};

    bool is_ready() const {
      return !awaits_image && !reading && !job->is_stalled && job->stage != Job::Stage::Over;
    }
    /// False if its next mask costs more than is allowed here.
    bool prepare() {
      return !completion.has_grammar() || allowance.covers([this] { completion.prepare(); });
    }
    Drafter::Text text() const { return {slot, prefix, completion.tokens()}; }
    /// The first position whose logits the job still needs.
    int first_wanted() const { return job->scores_prompt() ? job->scored : completion.size() - 1; }
    /// The tokens that a cached prefix could spare it, as the cache knows them.
    std::vector<Token> reusable_tokens() const {
      return job->images.keyed(completion.tokens().first(first_wanted()));
    }
    int pending() const { return completion.size() - prefix.size(); }
    /// Recurrent state that was wound back has more than one token to catch up on.
    bool is_streaming() const {
      return job->stage == Job::Stage::Generating && pending() <= Speculator::max_draft + 1;
    }
  };
  using Sequences = std::list<Sequence>;

  // Places and pages.
  PageUsage in_use() const;
  bool reserve(Sequence& sequence, int end);
  void pause(Sequences::iterator sequence);
  void reserve_or_pause();
  void let_a_new_request_ahead();
  bool fits(const Sequence& sequence) const;
  void admit();
  void start(Sequence& sequence);
  Scope scope_of(const Sequence& sequence) const;
  void pause_the_outgrown();
  void find_prefix(Sequence& sequence);
  void place_checkpoints(Sequence& sequence, const PrefixSearch& search) const;
  bool is_computed_by_another(const Sequence& sequence) const;
  void remember(const Sequence& sequence, int length);
  void retire();

  // The store.
  void finish_reading(Sequence& sequence);
  void collect_from_store();

  // Grammars.
  void collect_masks();
  void pause_the_stalled();
  void prepare_masks();

  void set_busy(bool is_busy);

  // Filling a batch.
  void plan_batch();
  void prepare_images();
  bool add_bidirectional_prompt();
  void add_prompts(int room);
  int add_to_batch(Sequence& sequence, int room);
  bool is_decoding() const;
  void add_drafts();

  // Running it.
  /// A sequence's part of the outputs.
  struct Results {
    std::span<const float> logits;
    std::span<const float> features;
    int last = 0;  // The row of its guesses that it goes on from.
  };
  void run_batch();
  std::vector<plan::Span> spans_of_batch();
  std::vector<Results> results_of(plan::Outputs outputs) const;
  void give_up(Sequence& sequence, const std::exception& error);
  void check_draft(Sequence& sequence, Results& results);
  void learn_from(std::span<const plan::Span> spans, std::span<const Results> results);
  void absorb(Sequence& sequence, const Results& results);
  void report_progress(const Sequence& sequence);
  void start_completions(Sequence& first, std::span<const float> logits);
  void advance(Sequence& sequence, std::span<const float> logits);
  void end(const std::shared_ptr<Job>& job, Event last);

  SchedulerOptions options_;
  std::unique_ptr<Speculator> speculator_;
  MemoryBudget slow_mask_memory_;
  SlowMask::Bell bell_;
  PagePool pool_;
  PrefixCache cache_;
  std::optional<StoredPrefixes> stored_;
  Sequences running_;  // The oldest first.
  Sequences waiting_;  // Those that have already run come first.
  std::vector<int> free_slots_;
  std::vector<Sequence*> batch_;
  ImageInputs image_inputs_{options_.image_width};
  std::vector<Notice> notices_;
  Statistics totals_;
};

}  // namespace norma::engine
