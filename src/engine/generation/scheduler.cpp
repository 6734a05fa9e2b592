#include "engine/generation/scheduler.h"

#include <algorithm>
#include <ranges>

namespace norma::engine {
namespace {

using Stage = Job::Stage;

/// The next turn's template may spell the end of this prompt otherwise, and a repeat needs its last logits.
constexpr int checkpoint_margin = 8;

constexpr int shortest_question = 256;

/// How long a new request or a cancel may go unseen while every sequence is stalled.
constexpr std::chrono::milliseconds patience_when_stalled(2);

bool wants_every_position(const Job& job) {
  return job.request.wants_every_position() && job.stage != Stage::Generating;
}

/// The first position whose logits the job still needs.
int first_wanted(const Job& job, const Completion& completion) {
  return wants_every_position(job) ? job.scored : completion.size() - 1;
}

/// The tokens that a cached prefix could spare it, as the cache knows them.
std::vector<Token> reusable_tokens(const Job& job, const Completion& completion) {
  return job.images.keyed(completion.tokens().first(first_wanted(job, completion)));
}

/// Gives a request what it wants of the logits of a position of its prompt. False at the last position.
bool score(Job& job, std::span<const float> logits) {
  const Request& request = job.request;
  if (request.on_prompt_logits) request.on_prompt_logits(logits);
  if (!request.wants_every_position() || job.scored + 1 == job.totals.prompt_tokens) return false;
  const Token next = request.prompt[++job.scored];
  if (request.prompt_logprobs)
    job.prompt_logprobs.push_back(text::logprobs(logits, next, *request.prompt_logprobs));
  return true;
}

}  // namespace

Scheduler::Scheduler(plan::Backend& backend, const SchedulerOptions& options,
                     std::unique_ptr<Speculator> speculator)
    : options_(options),
      speculator_(std::move(speculator)),
      slow_mask_memory_(options.grammars.slow_mask_bytes),
      pool_(backend, options.footprint, options.sizes.pages) {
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
  const std::vector<Token> tokens = reusable_tokens(job, sequence.completion);
  PrefixSearch search{
      .scope = scope, .tokens = tokens, .length = sequence.prefix.size(), .resumable = resumable};
  for (const Sequence& other : running_) search.consider(other.prefix);
  cache_.search(search);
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
  const std::vector<Token> tokens = reusable_tokens(*sequence.job, sequence.completion);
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

  if (Job& job = *sequence.job; job.stage == Stage::Queued) {
    job.totals.queued = job.enter(Stage::Prompt);
    job.totals.cached_tokens = sequence.prefix.size();
    if (stored_)
      sequence.reading =
          stored_->read(sequence.prefix, reusable_tokens(job, sequence.completion), job.images);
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

void Scheduler::prepare_masks() {
  for (Sequence& sequence : running_) {
    if (!sequence.is_ready()) continue;
    sequence.allowance.add_batch(options_.grammars.allowance);
    try {
      if (sequence.prepare()) continue;
      sequence.slow_mask = std::make_unique<SlowMask>(*sequence.job, sequence.completion,
                                                      *options_.grammars.slow_lane, slow_mask_memory_, bell_);
    } catch (const std::exception& error) {
      end(sequence.job, Failed{error.what()});
    }
  }
}

/// A sequence sits out until the tower has given the rows for a whole batch of it.
void Scheduler::prepare_images() {
  for (Sequence& sequence : running_) {
    if (sequence.reading) continue;  // The store may spare it the tower.
    const int first = sequence.prefix.size();
    try {
      sequence.awaits_image = !sequence.job->images.are_encoded(first, first + options_.sizes.batch_size);
    } catch (const std::exception& error) {
      end(sequence.job, Failed{error.what()});
    }
  }
}

void Scheduler::plan_batch() {
  pause_the_outgrown();
  reserve_or_pause();
  pause_the_stalled();
  admit();
  prepare_images();
  prepare_masks();
  batch_.clear();
  if (add_bidirectional_prompt()) return;
  int room = options_.sizes.batch_size;
  for (Sequence& sequence : running_) {
    if (sequence.is_ready() && sequence.is_streaming() && room > 0) room -= add_to_batch(sequence, room);
  }
  add_prompts(batch_.empty() ? room : std::min(room, chunk_beside_streams));
  if (speculator_ && is_decoding()) add_drafts();
}

/// Such a prompt, or an image that is seen whole, cannot be cut, so it has a batch to itself.
bool Scheduler::add_bidirectional_prompt() {
  for (Sequence& sequence : running_) {
    const Prefix& prefix = sequence.prefix;
    const int whole =
        std::max(prefix.scope().bidirectional - prefix.size(), sequence.job->images.whole_at(prefix.size()));
    if (sequence.is_ready() && whole > 0) return add_to_batch(sequence, whole) > 0;
  }
  return false;
}

/// Those that are nearest their end go first. A quarter of the room is the oldest's, so that none starves.
void Scheduler::add_prompts(int room) {
  std::vector<Sequence*> prompts;
  for (Sequence& sequence : running_) {
    if (!sequence.is_ready() || sequence.is_streaming()) continue;
    prompts.push_back(&sequence);
    if (wants_every_position(*sequence.job))
      room = std::min(room, chunk_when_scoring(options_.vocabulary_size));
  }
  if (prompts.empty()) return;
  const Sequence* oldest = prompts.front();
  const int kept = std::min(oldest->pending(), (room + 3) / 4);
  room -= kept;
  std::ranges::stable_sort(prompts, {}, &Sequence::pending);

  bool is_awaited = false;
  for (Sequence* sequence : prompts) {
    if (sequence == oldest) room += kept;
    if (is_awaited && sequence->pending() > room) room = std::min(room, chunk_beside_streams);
    is_awaited |= sequence->pending() <= room;
    if (room > 0) room -= add_to_batch(*sequence, room);
  }
}

bool Scheduler::is_decoding() const {
  return std::ranges::all_of(batch_, [](const Sequence* sequence) { return sequence->is_streaming(); });
}

void Scheduler::add_drafts() {
  std::vector<Sequence*> ready;
  std::vector<Speculator::Stream> streams;
  int width = 0;
  for (Sequence* sequence : batch_) {
    width += static_cast<int>(sequence->input.size());
    if (sequence->pending() > 1) continue;
    ready.push_back(sequence);
    streams.push_back({sequence->completion, sequence->guesser, sequence->allowance, sequence->prefix.scope(),
                       sequence->slot, sequence->job->totals.prompt_tokens});
  }
  if (!streams.empty()) speculator_->draft(streams, width, options_.sizes.batch_size);

  for (size_t i = 0; i < ready.size(); ++i) {
    Sequence& sequence = *ready[i];
    int count = static_cast<int>(streams[i].drafted);
    if (!sequence.prefix.scope().is_long)
      count = std::min(count, options_.original_context - sequence.completion.size());
    if (count == 0 || !reserve(sequence, sequence.completion.size() + count)) continue;
    for (const Guesser::Guess& guess : sequence.guesser.chain().first(count))
      sequence.input.push_back(guess.token);
    sequence.drafted = count;
    sequence.wanted += count;
    sequence.prefix.save_state(sequence.slot);
  }
}

int Scheduler::add_to_batch(Sequence& sequence, int room) {
  const int first = sequence.prefix.size();
  int end =
      std::min({sequence.completion.size(), first + room, sequence.job->images.next_whole_after(first)});
  if (options_.footprint.sequence > 0 && !sequence.checkpoints.empty())
    end = std::min(end, sequence.checkpoints.front());
  const auto tokens = sequence.completion.tokens().subspan(first, end - first);
  sequence.input.assign(tokens.begin(), tokens.end());
  sequence.wanted = std::max(0, end - std::max(first, first_wanted(*sequence.job, sequence.completion)));
  sequence.drafted = 0;
  batch_.push_back(&sequence);
  return end - first;
}

void Scheduler::run_batch() {
  std::vector<plan::Span> spans;
  spans.reserve(batch_.size());
  for (const Sequence* sequence : batch_) {
    const Prefix& prefix = sequence->prefix;
    spans.push_back({.sequence = sequence->slot,
                     .pages = prefix.pages(),
                     .position = prefix.size(),
                     .tokens = sequence->input,
                     .wanted = sequence->wanted,
                     .best = sequence->completion.logits_needed(options_.vocabulary_size),
                     .length = sequence->completion.size(),
                     .prompt = prefix.scope().bidirectional,
                     .adapter_scales = sequence->job->request.adapter_scales});
    image_inputs_.give(spans.back(), sequence->job->images);
  }
  const auto give_up = [this](Sequence& sequence, const std::exception& error) {
    sequence.prefix.clear();
    end(sequence.job, Failed{error.what()});
  };

  std::span<const float> logits;
  try {
    logits = speculator_ && is_decoding() ? speculator_->run(pool_.backend(), spans)
                                          : pool_.backend().run(spans).front();
  } catch (const std::exception& error) {
    for (Sequence* sequence : batch_) give_up(*sequence, error);
    return;
  }
  ++totals_.batches;
  totals_.batched_sequences += batch_.size();
  for (Sequence* sequence : batch_) {
    const size_t size = static_cast<size_t>(sequence->wanted) * options_.vocabulary_size;
    try {
      sequence->drafted > 0 ? check_draft(*sequence, logits.first(size))
                            : absorb(*sequence, logits.first(size));
    } catch (const std::exception& error) {
      give_up(*sequence, error);
    }
    logits = logits.subspan(size);
    totals_.longest_sequence = std::max(totals_.longest_sequence, sequence->completion.size());
  }
}

/// Row i holds the right logits if the completion has chosen each of the i guesses before it.
void Scheduler::check_draft(Sequence& sequence, std::span<const float> logits) {
  Job& job = *sequence.job;
  const size_t row_size = options_.vocabulary_size;
  job.totals.drafted_tokens += sequence.drafted;
  ++totals_.drafts;
  int accepted = 0;
  while (job.stage != Stage::Over) {
    advance(sequence, logits.subspan(accepted * row_size, row_size));
    if (accepted == sequence.drafted || sequence.completion.is_over() ||
        sequence.completion.tokens().back() != sequence.input[accepted + 1] || !sequence.prepare()) {
      break;
    }
    ++accepted;
    ++job.totals.accepted_tokens;
  }

  if (options_.footprint.sequence > 0 && accepted < sequence.drafted)
    return sequence.prefix.restore_state(sequence.slot);
  sequence.prefix.append(std::span(sequence.input).first(accepted + 1));
  sequence.prefix.slide_window();
}

void Scheduler::absorb(Sequence& sequence, std::span<const float> logits) {
  Job& job = *sequence.job;
  sequence.prefix.append(job.images.keyed(sequence.input, sequence.prefix.size()));
  while (!sequence.checkpoints.empty() && sequence.checkpoints.front() <= sequence.prefix.size()) {
    remember(sequence, sequence.checkpoints.front());
    sequence.checkpoints.erase(sequence.checkpoints.begin());
    cache_.trim(in_use(), options_.cached_prefixes, options_.cache_bytes);
  }
  sequence.prefix.slide_window();

  const size_t row_size = options_.vocabulary_size;
  for (; !logits.empty() && job.stage != Stage::Over; logits = logits.subspan(row_size)) {
    const std::span<const float> row = logits.first(row_size);
    if (job.stage == Stage::Generating) {
      advance(sequence, row);
    } else if (!score(job, row)) {
      start_completions(sequence, row);
    }
  }
  report_progress(sequence);
}

void Scheduler::report_progress(const Sequence& sequence) {
  const Job& job = *sequence.job;
  if (!job.request.reports_progress || job.stage != Stage::Prompt) return;
  const bool has_begun = sequence.prefix.size() != job.totals.cached_tokens;
  notices_.push_back(
      {sequence.job, Started{.prompt_tokens = job.totals.prompt_tokens,
                             .cached_tokens = job.totals.cached_tokens,
                             .pending_tokens = sequence.pending(),
                             .prompt_time = has_begun ? Job::Clock::now() - job.stage_began : Seconds()}});
}

/// Each takes its first token from the prompt's last logits. The others then wait for a place, on its pages.
void Scheduler::start_completions(Sequence& first, std::span<const float> logits) {
  Job& job = *first.job;
  job.totals.prompt_time = job.enter(Stage::Generating);
  notices_.push_back({first.job, Started{job.totals.prompt_tokens, job.totals.cached_tokens,
                                         std::move(job.prompt_logprobs), 0, job.totals.prompt_time}});
  advance(first, logits);
  if (job.unstarted.empty()) return;

  Prefix prompt = first.prefix.share(first.prefix.size());
  prompt.save_state(first.slot);
  const auto place = waiting_.begin();
  for (Completion& completion : std::exchange(job.unstarted, {})) {
    Sequence& other =
        *waiting_.insert(place, {first.job, std::move(completion), prompt.share(prompt.size())});
    advance(other, logits);
    other.completion.rest();
  }
}

void Scheduler::advance(Sequence& sequence, std::span<const float> logits) {
  Job& job = *sequence.job;
  if (!sequence.completion.is_over()) {
    notices_.push_back({sequence.job, sequence.completion.advance(logits)});
    ++job.totals.generated_tokens;
  }
  if (!sequence.completion.is_over()) return;
  notices_.push_back({sequence.job, sequence.completion.finish()});
  if (--job.unfinished > 0) return;
  job.totals.generation_time = Job::Clock::now() - job.stage_began;
  end(sequence.job, job.totals);
}

void Scheduler::end(const std::shared_ptr<Job>& job, Event last) {
  if (job->stage == Stage::Over) return;
  const bool has_generated = job->stage == Stage::Generating;
  notices_.push_back({job, std::move(last)});  // First, so that no job is over without a last event.
  const Seconds time = job->enter(Stage::Over);
  if (!has_generated) return;
  const Done& done = job->totals;
  totals_.prompt_tokens += done.prompt_tokens;
  totals_.cached_tokens += done.cached_tokens;
  totals_.generated_tokens += done.generated_tokens;
  totals_.drafted_tokens += done.drafted_tokens;
  totals_.accepted_tokens += done.accepted_tokens;
  totals_.prompt_time += done.prompt_time;
  totals_.generation_time += time;
}

}  // namespace norma::engine
