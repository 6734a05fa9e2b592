// What each batch holds.

#include <algorithm>

#include "engine/generation/scheduler.h"

namespace norma::engine {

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
    if (sequence.job->scores_prompt()) room = std::min(room, chunk_when_scoring(options_.vocabulary_size));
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
    width += static_cast<int>(sequence->input.tokens.size());
    if (sequence->pending() > 1) continue;
    const int size = sequence->completion.size();
    // The last token that is allowed comes from the row before it.
    int room = std::min(Speculator::max_draft, sequence->completion.room() - 1);
    if (!sequence->prefix.scope().is_long) room = std::min(room, options_.original_context - size);
    if (options_.head.backend != nullptr) reserve(*sequence, size + room);  // It looks ahead on these pages.
    ready.push_back(sequence);
    streams.push_back(
        {sequence->completion, *sequence->guesser, sequence->allowance, sequence->text(), room});
  }
  using enum Speculator::Shape;
  const auto shape = pool_.backend().takes_trees()     ? Trees
                     : options_.footprint.sequence > 0 ? RewoundChains
                                                       : Chains;
  if (!streams.empty()) speculator_->draft(streams, shape, width, options_.sizes.batch_size);

  for (size_t i = 0; i < ready.size(); ++i) {
    Sequence& sequence = *ready[i];
    const int count = streams[i].drafted;
    if (count == 0 || !reserve(sequence, sequence.completion.size() + count)) continue;
    sequence.input = sequence.guesser->tree().rows(count);
    sequence.wanted += count;
    if (shape == RewoundChains) sequence.prefix.save_state(sequence.slot);
  }
}

int Scheduler::add_to_batch(Sequence& sequence, int room) {
  const int first = sequence.prefix.size();
  int end =
      std::min({sequence.completion.size(), first + room, sequence.job->images.next_whole_after(first)});
  if (options_.footprint.sequence > 0 && !sequence.checkpoints.empty())
    end = std::min(end, sequence.checkpoints.front());
  const auto tokens = sequence.completion.tokens().subspan(first, end - first);
  sequence.input = {{tokens.begin(), tokens.end()}, {}};
  sequence.wanted = std::max(0, end - std::max(first, sequence.first_wanted()));
  batch_.push_back(&sequence);
  return end - first;
}

}  // namespace norma::engine
