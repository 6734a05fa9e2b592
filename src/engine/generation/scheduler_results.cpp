// Running a batch, and what comes of its logits.

#include <algorithm>

#include "engine/generation/scheduler.h"

namespace norma::engine {
namespace {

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

void Scheduler::run_batch() {
  const std::vector<plan::Span> spans = spans_of_batch();
  const bool is_timed = speculator_ && is_decoding();
  plan::Outputs outputs;
  try {
    const auto run = [&] { outputs = pool_.backend().run(spans); };
    is_timed ? speculator_->timed(run) : run();
  } catch (const std::exception& error) {
    for (Sequence* sequence : batch_) give_up(*sequence, error);
    return;
  }
  ++totals_.batches;
  totals_.batched_sequences += batch_.size();
  std::vector<Results> results = results_of(outputs);
  for (size_t i = 0; i < batch_.size(); ++i) {
    Sequence& sequence = *batch_[i];
    try {
      sequence.input.parents.empty() ? absorb(sequence, results[i]) : check_draft(sequence, results[i]);
    } catch (const std::exception& error) {
      results[i].last = 0;
      give_up(sequence, error);
    }
    totals_.longest_sequence = std::max(totals_.longest_sequence, sequence.completion.size());
  }
  if (is_timed) learn_from(spans, results);
}

std::vector<plan::Span> Scheduler::spans_of_batch() {
  std::vector<plan::Span> spans;
  spans.reserve(batch_.size());
  for (const Sequence* sequence : batch_) {
    const Prefix& prefix = sequence->prefix;
    const int best = sequence->completion.logits_needed(options_.vocabulary_size);
    spans.push_back({.sequence = sequence->slot,
                     .pages = prefix.pages(),
                     .position = prefix.size(),
                     .tokens = sequence->input.tokens,
                     .wanted = sequence->wanted,
                     .best = speculator_ && best > 0
                                 ? std::min(std::max(best, Likeliest::count), options_.vocabulary_size)
                                 : best,
                     .length = sequence->completion.size(),
                     .prompt = prefix.scope().bidirectional,
                     .adapter_scales = sequence->job->request.adapter_scales});
    if (!sequence->input.parents.empty() && pool_.backend().takes_trees())
      spans.back().parents = sequence->input.parents;
    image_inputs_.give(spans.back(), sequence->job->images);
  }
  return spans;
}

std::vector<Scheduler::Results> Scheduler::results_of(plan::Outputs outputs) const {
  std::span<const float> logits = outputs.front();
  std::span<const float> features =
      options_.head.backend != nullptr ? outputs.back() : std::span<const float>();
  size_t rows = 0;
  for (const Sequence* sequence : batch_) rows += sequence->input.tokens.size();
  const size_t feature_width = features.size() / rows;
  const auto take = [](std::span<const float>& from, size_t count) {
    return std::exchange(from, from.subspan(count)).first(count);
  };
  std::vector<Results> results;
  results.reserve(batch_.size());
  for (const Sequence* sequence : batch_) {
    results.push_back({take(logits, static_cast<size_t>(sequence->wanted) * options_.vocabulary_size),
                       take(features, sequence->input.tokens.size() * feature_width)});
  }
  return results;
}

void Scheduler::give_up(Sequence& sequence, const std::exception& error) {
  sequence.prefix.clear();
  end(sequence.job, Failed{error.what()});
}

/// A row holds the right logits if the completion has chosen each of the guesses on the path to it.
void Scheduler::check_draft(Sequence& sequence, Results& results) {
  Job& job = *sequence.job;
  const GuessTree::Rows& rows = sequence.input;
  const size_t row_size = options_.vocabulary_size;
  job.totals.drafted_tokens += static_cast<int>(rows.parents.size());
  ++totals_.drafts;
  std::vector<int> path = {0};
  while (job.stage != Stage::Over) {
    advance(sequence, results.logits.subspan(path.back() * row_size, row_size));
    const int next = rows.child(path.back(), sequence.completion.tokens().back());
    if (next == 0 || sequence.completion.is_over() || !sequence.prepare()) break;
    path.push_back(next);
    ++job.totals.accepted_tokens;
  }
  results.last = path.back();

  if (!sequence.prefix.state().empty() && path.size() < rows.tokens.size())
    return sequence.prefix.restore_state(sequence.slot);
  const size_t feature_width = results.features.size() / rows.tokens.size();
  for (const int row : path) {
    sequence.prefix.append({&rows.tokens[row], 1});
    speculator_->observe(sequence.text(), results.features.subspan(row * feature_width, feature_width),
                         sequence.prefix.size() - 1);
  }
  sequence.prefix.slide_window();
}

/// All that makes a wider step dearer is timed with it.
void Scheduler::learn_from(std::span<const plan::Span> spans, std::span<const Results> results) {
  int width = 0;
  std::vector<int> last;
  for (size_t i = 0; i < spans.size(); ++i) {
    width += spans[i].size();
    last.push_back(results[i].last);
  }
  speculator_->timed([&] {
    if (std::ranges::any_of(spans, [](const plan::Span& span) { return !span.parents.empty(); }))
      pool_.backend().keep(last);
    // In a crowd that leaves no rows for guesses, there is no use in learning.
    for (size_t i = 0; 2 * spans.size() <= StepCosts::max_width && i < spans.size(); ++i) {
      Sequence& sequence = *batch_[i];
      if (sequence.wanted < spans[i].size()) continue;
      speculator_->learn(*sequence.guesser, sequence.completion.tokens().first(spans[i].position),
                         sequence.input, last[i], results[i].logits);
    }
  });
  speculator_->end_step(static_cast<int>(spans.size()), width);
}

void Scheduler::absorb(Sequence& sequence, const Results& results) {
  Job& job = *sequence.job;
  const int position = sequence.prefix.size();
  sequence.prefix.append(job.images.keyed(sequence.input.tokens, position));
  if (speculator_) speculator_->observe(sequence.text(), results.features, position);
  while (!sequence.checkpoints.empty() && sequence.checkpoints.front() <= sequence.prefix.size()) {
    remember(sequence, sequence.checkpoints.front());
    sequence.checkpoints.erase(sequence.checkpoints.begin());
    cache_.trim(in_use(), options_.cached_prefixes, options_.cache_bytes);
  }
  sequence.prefix.slide_window();

  const size_t row_size = options_.vocabulary_size;
  for (auto logits = results.logits; !logits.empty() && job.stage != Stage::Over;
       logits = logits.subspan(row_size)) {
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
  if (speculator_ && !job.unstarted.empty()) speculator_->settle(first.text());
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
