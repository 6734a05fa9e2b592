// Which sequences run, and on what pages.

#include "engine/generation/scheduler.h"

#include <algorithm>
#include <ranges>

namespace norma::engine {
namespace {

/// The next turn's template may spell the end of this prompt otherwise, and a repeat needs its last logits.
constexpr int checkpoint_margin = 8;

constexpr int shortest_question = 256;

/// How long a new request or a cancel may go unseen while every sequence is stalled.
constexpr std::chrono::milliseconds patience_when_stalled(2);

}  // namespace

Scheduler::Scheduler(plan::Backend& backend, const SchedulerOptions& options,
                     std::unique_ptr<Speculator> speculator)
    : options_(options),
      speculator_(std::move(speculator)),
      slow_mask_memory_(options.grammars.slow_mask_bytes),
      pool_(backend, options.footprint, options.sizes.pages, options.head) {
  for (int slot = std::min(options.sizes.sequences, options.sizes.batch_size); slot > 0;)
    free_slots_.push_back(--slot);
  if (options.store && backend.host_page(0)) stored_.emplace(options.store, options.identity, pool_);
}

void Scheduler::submit(std::shared_ptr<Job> job) {
  std::deque<Completion>& unstarted = job->unstarted;
  Prefix nothing_yet(pool_, job->scope);
  waiting_.push_back({std::move(job), std::move(unstarted.front()), std::move(nothing_yet)});
  unstarted.pop_front();
}

std::vector<Notice> Scheduler::step() {
  for (const Sequences* sequences : {&running_, &waiting_}) {
    for (const Sequence& sequence : *sequences) {
      if (sequence.job->cancelled) end(sequence.job, Cancelled{});
    }
  }
  collect_masks();
  collect_from_store();
  retire();
  plan_batch();
  set_busy(!batch_.empty());
  if (!batch_.empty()) run_batch();
  retire();
  if (is_idle()) set_busy(false);
  if (batch_.empty() && (!is_idle() || is_storing()) && notices_.empty()) bell_.wait(patience_when_stalled);
  return std::exchange(notices_, {});
}

/// Work on other threads holds back while batches run.
void Scheduler::set_busy(bool is_busy) {
  options_.grammars.slow_lane->set_model_busy(is_busy);
  if (stored_) stored_->set_processors_busy(is_busy && !options_.has_spare_processor);
}

Statistics Scheduler::statistics() const {
  Statistics now = totals_;
  now.running = static_cast<int>(running_.size());
  now.waiting = static_cast<int>(waiting_.size());
  now.pages = pool_.size();
  now.pages_in_use = in_use().pages();
  now.pages_cached = pool_.size() - pool_.free() - now.pages_in_use;
  return now;
}

PageUsage Scheduler::in_use() const {
  PageUsage usage(pool_);
  for (const Sequence& sequence : running_) usage.add(sequence.prefix);
  return usage;
}

/// Takes pages from the cache, and then from those that wait, the last in line first.
bool Scheduler::reserve(Sequence& sequence, int end) {
  auto last = waiting_.rbegin();
  while (sequence.prefix.pages_missing(end) > pool_.free()) {
    if (cache_.shed() || (stored_ && stored_->collect_next())) continue;
    while (last != waiting_.rend() && last->prefix.pages().empty()) ++last;
    if (last == waiting_.rend()) return false;
    last->prefix.shed();
  }
  sequence.prefix.reserve(end);
  return true;
}

void Scheduler::pause(Sequences::iterator sequence) {
  finish_reading(*sequence);
  if (speculator_) speculator_->settle(sequence->text());
  sequence->prefix.save_state(sequence->slot);
  free_slots_.push_back(sequence->slot);
  waiting_.splice(waiting_.begin(), running_, sequence);
}

void Scheduler::reserve_or_pause() {
  for (auto next = running_.begin(); next != running_.end();) {
    if (reserve(*next, next->completion.size())) {
      ++next;
      continue;
    }
    const auto youngest = std::prev(running_.end());
    if (youngest == next) next = running_.end();
    pause(youngest);
    ++totals_.pauses;
  }
}

Scope Scheduler::scope_of(const Sequence& sequence) const {
  const Job& job = *sequence.job;
  Scope scope = job.scope;
  scope.is_long = sequence.completion.size() > options_.original_context;
  if (options_.is_prefix_lm && !job.request.prompt_logprobs) scope.bidirectional = job.totals.prompt_tokens;
  return scope;
}

/// A sequence that has passed LongRoPE's original context starts again, as a prompt of that length would.
void Scheduler::pause_the_outgrown() {
  for (auto next = running_.begin(); next != running_.end();) {
    const auto sequence = next++;
    if (!sequence->prefix.scope().is_long && sequence->completion.size() > options_.original_context)
      pause(sequence);
  }
}

void Scheduler::find_prefix(Sequence& sequence) {
  const Job& job = *sequence.job;
  const Scope scope = scope_of(sequence);
  if (sequence.prefix.scope() != scope) sequence.prefix = Prefix(pool_, scope);
  const auto resumable = [&job](int length) { return job.images.resumable(length); };
  if (const int length = resumable(sequence.prefix.size()); length < sequence.prefix.size())
    sequence.prefix =
        sequence.prefix.resumes_at(length) ? sequence.prefix.share(length) : Prefix(pool_, scope);
  const std::vector<Token> tokens = sequence.reusable_tokens();
  PrefixSearch search{
      .scope = scope, .tokens = tokens, .length = sequence.prefix.size(), .resumable = resumable};
  for (const Sequence& other : running_) search.consider(other.prefix);
  cache_.search(search);
  for (const Sequence& other : running_) {
    if (speculator_ && search.best == &other.prefix) speculator_->settle(other.text());
  }
  if (search.best != nullptr) sequence.prefix = search.best->share(search.length);
  if (sequence.prefix.size() < scope.bidirectional) sequence.prefix.clear();
  place_checkpoints(sequence, search);
}

/// Windows and recurrent state cannot be wound back, so they are kept where later prompts may part from this.
void Scheduler::place_checkpoints(Sequence& sequence, const PrefixSearch& search) const {
  std::vector<int>& checkpoints = sequence.checkpoints;
  checkpoints.clear();
  if (!search.scope.is_shared() || (options_.footprint.window == 0 && options_.footprint.sequence == 0))
    return;
  const int prompt = sequence.job->totals.prompt_tokens;
  const int near_end = prompt - checkpoint_margin;
  // A store takes recurrent state only at the end of a page.
  const int unit = stored_ && options_.footprint.sequence > 0 ? plan::page_size : 1;
  const auto add = [&](int length) {
    length -= length % unit;
    if (length >= search.length + plan::page_size / 2 && length < near_end) checkpoints.push_back(length);
  };
  add(search.common);
  add(sequence.completion.first_message_size());
  // A long text that is new may come again with another question. Each checkpoint cuts a batch, so they are
  // few.
  for (int tail = shortest_question; tail <= (prompt - search.common) / 4; tail *= 4) add(prompt - tail);
  for (const int length : {near_end, near_end - near_end % unit}) {
    if (length > search.length) checkpoints.push_back(length);
  }
  std::ranges::sort(checkpoints);
  checkpoints.erase(std::unique(checkpoints.begin(), checkpoints.end()), checkpoints.end());

  // While an agent calls tools, each prompt extends the last reply. The user's next message then drops the
  // reasoning from all those replies, back to the prompt that last did otherwise.
  const bool extends_a_reply = search.length > 0 && search.common == search.length;
  sequence.anchor = extends_a_reply ? 0 : near_end;
}

bool Scheduler::is_computed_by_another(const Sequence& sequence) const {
  const std::vector<Token> tokens = sequence.reusable_tokens();
  return std::ranges::any_of(running_, [&](const Sequence& other) {
    if (other.job->stage != Stage::Prompt || other.job->is_stalled ||
        other.prefix.scope() != sequence.prefix.scope())
      return false;
    const std::vector<Token> others = other.job->images.keyed(other.completion.tokens());
    const auto alike = std::ranges::mismatch(tokens, others).in1 - tokens.begin();
    return alike > std::max(sequence.prefix.size(), other.prefix.size());
  });
}

/// A request that is already running does not keep a new one waiting behind the rest of its completions.
void Scheduler::let_a_new_request_ahead() {
  const auto is_new = [](const Sequence& sequence) { return sequence.job->stage == Stage::Queued; };
  const auto newcomer = std::ranges::find_if(waiting_, is_new);
  const auto has_one_running = [this](const Sequence& sequence) {
    return std::ranges::count(running_, sequence.job, &Sequence::job) > 0;
  };
  if (newcomer != waiting_.end() && std::all_of(waiting_.begin(), newcomer, has_one_running)) {
    waiting_.splice(waiting_.begin(), waiting_, newcomer);
  }
}

/// With a page to spare for each of the others, so that it is not paused again at once.
bool Scheduler::fits(const Sequence& sequence) const {
  if (running_.empty()) return true;
  PageUsage usage = in_use();
  usage.add(sequence.prefix);
  return usage.pages() + sequence.prefix.pages_missing(sequence.completion.size()) + std::ssize(running_) <=
         pool_.size();
}

/// Starts those in line until one does not fit. One whose prompt another is computing keeps a place for
/// itself, and lets the next go ahead. One that is stalled keeps none.
void Scheduler::admit() {
  for (size_t passed = 0, places_kept = 0; passed < waiting_.size() && places_kept < free_slots_.size();) {
    if (passed == 0) let_a_new_request_ahead();
    const auto next = std::next(waiting_.begin(), static_cast<int>(passed));
    if (next->job->is_stalled) {
      ++passed;
      continue;
    }
    find_prefix(*next);
    if (is_computed_by_another(*next)) {
      ++passed;
      ++places_kept;
      continue;
    }
    if (!fits(*next)) return;
    running_.splice(running_.end(), waiting_, next);
    start(*next);
  }
}

void Scheduler::start(Sequence& sequence) {
  reserve(sequence, sequence.completion.size());
  sequence.slot = free_slots_.back();
  free_slots_.pop_back();
  sequence.prefix.restore_state(sequence.slot);
  if (speculator_) speculator_->begin(sequence.slot);
  if (speculator_ && !sequence.guesser)
    sequence.guesser = speculator_->guesser_for(sequence.job->scope, sequence.job->totals.prompt_tokens);

  if (Job& job = *sequence.job; job.stage == Stage::Queued) {
    job.totals.queued = job.enter(Stage::Prompt);
    job.totals.cached_tokens = sequence.prefix.size();
    if (stored_) sequence.reading = stored_->read(sequence.prefix, sequence.reusable_tokens(), job.images);
    if (!sequence.reading) report_progress(sequence);
  }
}

void Scheduler::finish_reading(Sequence& sequence) {
  if (!sequence.reading) return;
  std::exchange(sequence.reading, nullptr)->finish(sequence.prefix, pool_.backend(), sequence.slot);
  std::erase_if(sequence.checkpoints, [&](int length) { return length <= sequence.prefix.size(); });
  sequence.job->totals.cached_tokens = sequence.prefix.size();
  report_progress(sequence);
}

void Scheduler::collect_from_store() {
  if (stored_) stored_->collect();
  for (Sequence& sequence : running_) {
    if (sequence.reading && (sequence.reading->is_done() || sequence.job->stage == Stage::Over))
      finish_reading(sequence);
  }
}

void Scheduler::remember(const Sequence& sequence, int length) {
  if (speculator_) speculator_->settle(sequence.text());
  Prefix prefix = sequence.prefix.share(length);
  prefix.save_state(sequence.slot);
  if (stored_) stored_->write(prefix, sequence.job->images);
  cache_.insert(std::move(prefix), length == sequence.anchor);
}

void Scheduler::retire() {
  const auto is_over = [](const Sequence& sequence) {
    return sequence.job->stage == Stage::Over ||
           (sequence.job->stage == Stage::Generating && sequence.completion.is_over());
  };
  bool any = waiting_.remove_if(is_over) > 0;
  for (const Sequence& sequence : running_ | std::views::filter(is_over)) {
    remember(sequence, sequence.prefix.size());
    free_slots_.push_back(sequence.slot);
    any = true;
  }
  running_.remove_if(is_over);
  if (any) cache_.trim(in_use(), options_.cached_prefixes, options_.cache_bytes);
}

void Scheduler::collect_masks() {
  for (Sequences* sequences : {&running_, &waiting_}) {
    for (Sequence& sequence : *sequences) {
      try {
        if (sequence.slow_mask && sequence.slow_mask->is_done()) sequence.slow_mask.reset();
      } catch (const std::exception& error) {
        end(sequence.job, Failed{error.what()});
      }
    }
  }
}

/// They give their places to those that could use them, until as many are paused as there are places.
void Scheduler::pause_the_stalled() {
  const auto is_stalled = [](const Sequence& sequence) { return sequence.job->is_stalled; };
  const auto has_slow_mask = [](const Sequence& sequence) { return sequence.slow_mask != nullptr; };
  const auto ready = std::ranges::count_if(waiting_, &Sequence::is_ready);
  while (std::ssize(free_slots_) < ready &&
         std::ranges::count_if(waiting_, has_slow_mask) < options_.sizes.sequences) {
    const auto stalled = std::ranges::find_if(running_, is_stalled);
    if (stalled == running_.end()) return;
    pause(stalled);
  }
}

}  // namespace norma::engine
