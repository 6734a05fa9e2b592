#include "engine/speculation/head_drafter.h"

#include <limits>

namespace norma::engine {

using models::DraftHead;

HeadDrafter::HeadDrafter(const DraftHead& head, plan::Backend& backend, const plan::BackendOptions& sizes,
                         int vocabulary_size, Stopwatch now)
    : head_(head),
      backend_(backend),
      sizes_(sizes),
      now_(std::move(now)),
      backlogs_(sizes.sequences),
      logits_(vocabulary_size, std::numeric_limits<float>::lowest()) {
  for (const plan::Node& node : head.plan.nodes) {
    if (const auto* input = std::get_if<plan::Input>(&node.op)) widths_[input->port] = node.width;
  }
}

void HeadDrafter::observe(const Text& text, std::span<const float> features, int position) {
  constexpr int longest_wait = 32;
  Backlog& backlog = backlogs_[text.slot];
  if (backlog.features.empty()) backlog.position = position;
  backlog.features.insert(backlog.features.end(), features.begin(), features.end());
  if (waiting(text) > longest_wait) read_all_but(1, text);
}

void HeadDrafter::settle(const Text& text) {
  read_all_but(0, text);
  // The last row is written though its token is not yet chosen, or the page would keep an earlier owner's
  // key.
  const Backlog& backlog = backlogs_[text.slot];
  if (backlog.features.empty() || backlog.position + 1 != text.computed.size()) return;
  take_from_backlog(0, text);
  add_row(text.tokens.back(), backlog.features, {}, false);
  run(0);
}

/// The rows of the backlog whose next token is known.
int HeadDrafter::waiting(const Text& text) const {
  const Backlog& backlog = backlogs_[text.slot];
  const int end = std::min(text.computed.size(), static_cast<int>(text.tokens.size()) - 1);
  return std::min(end - backlog.position,
                  static_cast<int>(backlog.features.size() / widths_[DraftHead::features]));
}

void HeadDrafter::read_all_but(int kept, const Text& text) {
  for (int left = waiting(text) - kept; left > 0; left -= sizes_.batch_size) {
    take_from_backlog(std::min(left, sizes_.batch_size), text);
    run(0);
  }
}

void HeadDrafter::take_from_backlog(int count, const Text& text) {
  Backlog& backlog = backlogs_[text.slot];
  const size_t width = widths_[DraftHead::features];
  slot_ = text.slot;
  pages_ = text.computed.pages();
  end_ = std::min(sizes_.context, static_cast<int>(pages_.size()) * plan::page_size);
  rows_ = {backlog.position};
  for (int row = 0; row < count; ++row)
    add_row(text.tokens[++backlog.position], std::span(backlog.features).subspan(row * width, width), {},
            false);
  backlog.features =
      std::vector(backlog.features.begin() + static_cast<ptrdiff_t>(count * width), backlog.features.end());
}

/// An empty input stands for zeros.
void HeadDrafter::add_row(Token token, std::span<const float> features, std::span<const float> state,
                          bool is_guess) {
  const float flag = is_guess ? 1 : 0;
  const std::array<std::span<const float>, DraftHead::input_count> given = {features, state, {&flag, 1}};
  rows_.tokens.push_back(token);
  for (size_t port = 0; port < given.size(); ++port) {
    std::vector<float>& rows = rows_.inputs[port];
    rows.insert(rows.end(), given[port].begin(), given[port].end());
    rows.resize(rows_.tokens.size() * widths_[port]);
  }
}

plan::Outputs HeadDrafter::run(int wanted) {
  const auto count = static_cast<int>(rows_.tokens.size());
  std::array<plan::InputRows, DraftHead::input_count> inputs;
  std::ranges::transform(rows_.inputs, inputs.begin(),
                         [=](const auto& rows) { return plan::InputRows{rows.data(), count}; });
  const plan::Span span{.sequence = slot_,
                        .pages = pages_,
                        .position = rows_.position,
                        .tokens = rows_.tokens,
                        .wanted = wanted,
                        .length = rows_.position + count,
                        .inputs = inputs,
                        .coordinates = rows_.coordinates};
  return outputs_ = backend_.run({&span, 1});
}

std::span<const float> HeadDrafter::follow(const Text& text, int ahead) {
  const bool is_block = head_.kind == DraftHead::Kind::Block;
  ahead = std::min({ahead, head_.most_guesses, block_used_ + 3, sizes_.batch_size - 2});
  const int room = is_block ? sizes_.batch_size - ahead - 1 : sizes_.batch_size;
  if (waiting(text) > room) read_all_but(1, text);
  const int count = waiting(text);
  if (count <= 0 || backlogs_[text.slot].position + count + 1 != std::ssize(text.tokens)) return {};
  take_from_backlog(count, text);
  return is_block ? draft_block(text.tokens.back(), ahead) : next_logits();
}

std::span<const float> HeadDrafter::look_ahead(Token token) {
  if (head_.kind == DraftHead::Kind::Block) {
    const size_t width = head_.plan.output_width();
    ++block_used_;
    return block_.empty() ? block_ : in_vocabulary(std::exchange(block_, block_.subspan(width)).first(width));
  }
  const bool stays = head_.kind == DraftHead::Kind::InPlace;
  const Rows last = std::move(rows_);
  rows_ = {last.position + static_cast<int>(last.tokens.size()) - (stays ? 1 : 0)};
  if (rows_.position >= end_) return {};
  add_row(token, std::span(last.inputs[DraftHead::features]).last(stays ? widths_[DraftHead::features] : 0),
          outputs_[1], true);
  return next_logits();
}

std::span<const float> HeadDrafter::next_logits() {
  const Seconds start = now_();
  const std::span<const float> logits = run(1).front();
  step_time_ = with_sample(step_time_, now_() - start);
  return in_vocabulary(logits);
}

/// It is a little longer than the last block that was used.
std::span<const float> HeadDrafter::draft_block(Token next, int ahead) {
  const int first = rows_.position + static_cast<int>(rows_.tokens.size());
  ahead = std::min(ahead, end_ - first - 1);
  if (ahead <= 0) return run(0).front();
  add_row(next, {}, {}, true);
  for (int i = 0; i < ahead; ++i) add_row(head_.mask, {}, {}, true);
  for (int at = rows_.position; !head_.is_block_causal && at <= first + ahead; ++at)
    rows_.coordinates.push_back({{at, at, at}, std::min(at, first), at < first ? at : first + ahead});

  constexpr int usual_use = 4;  // The time is that of so many tokens.
  const Seconds start = now_();
  block_ = run(ahead).front();
  step_time_ = with_sample(step_time_, (now_() - start) / usual_use);
  block_used_ = 0;
  return look_ahead(head_.mask);
}

std::span<const float> HeadDrafter::in_vocabulary(std::span<const float> logits) {
  if (head_.tokens.empty()) return logits.first(std::min(logits.size(), logits_.size()));
  for (size_t i = 0; i < logits.size(); ++i) logits_[head_.tokens[i]] = logits[i];
  return logits_;
}

}  // namespace norma::engine
