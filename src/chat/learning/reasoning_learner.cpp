#include "chat/learning/reasoning_learner.h"

#include <optional>
#include <set>

namespace norma::chat {
namespace {

using namespace sample;

/// `</x>` for `<x>`, and `[/X]` for `[X]`. Empty for anything else.
std::string closing_form(std::string_view open) {
  open = trim_left(trim_right(open));
  const bool is_tag =
      open.size() > 2 && (open[0] == '<' || open[0] == '[') && open[1] != '/' && open[1] != '|';
  return is_tag ? std::string(open).insert(1, "/") : "";
}

/// The marks that the template writes around the reasoning of an earlier message.
std::optional<Section> as_rendered(const TurnSamples& turns, const Markup& markup) {
  const std::string_view to_answer = between(turns.reasoned_answer, sample_reasoning, sample_answer);
  const std::string_view to_call = before_call(after_word(turns.reasoned_call, sample_reasoning));
  const bool shows_answer = !trim_left(to_answer).empty();
  const std::string_view open =
      before_word(shows_answer ? turns.reasoned_answer : turns.reasoned_call, sample_reasoning);
  std::string_view close = shows_answer ? to_answer : to_call;

  // `close` may still end with what opens the answer or the call. Samples without reasoning show that part,
  // and each is used to cut it off.
  const auto keep = [&](std::string_view start) {
    if (!trim_left(start).empty() && start.size() < close.size()) close = start;
  };
  if (shows_answer) {
    keep(markup.common_start(to_answer, to_call));
    for (const std::string_view unreasoned : {before_word(turns.answer, sample_answer),
                                              before_word(turns.earlier_answer, sample_answer),
                                              {turns.plain_prompt}}) {
      keep(markup.without_end(to_answer, unreasoned));
    }
  } else {
    const std::string unreasoned = turns.turn_of(with_calls(1));
    keep(markup.without_end(to_call, before_call(unreasoned)));
    if (close.size() == to_call.size())
      keep(markup.common_start(to_call, markup.without_start(turns.answer, open)));
    if (const auto first = markup.first_piece(close); first && close.size() == to_call.size())
      keep(through(close, first->text));
  }
  if (const std::string_view closing = markup.without_start(turns.plain_prompt, open);
      markup.starts_with(close, closing))
    keep(markup.common_start(close, closing));
  if (trim_left(close).empty()) return std::nullopt;
  return Section{std::string(open), std::string(markup.trimmed(close))};
}

/// The marks in a prompt that opens reasoning, or that opens and closes it to turn it off.
std::optional<Section> as_prompted(const TurnSamples& turns, const Markup& markup) {
  const std::string_view on = turns.thinking_prompt;
  const std::string_view off = turns.plain_prompt;
  const std::vector<Piece> block = markup.pieces(off);
  const bool ends_with_mark = !block.empty() && block.back().is_mark();
  if (trim_left(on).empty() || on == off) {
    if (block.size() > 1 && ends_with_mark && block.front().is_mark())
      return Section{std::string(trim_right(before(off, block.back().text))), std::string(block.back().text)};
    // The opening mark may be the end of the turn's header.
    const auto last = markup.last_piece(turns.header);
    if (ends_with_mark && on != off && last && block.back().text == closing_form(last->text))
      return Section{"", std::string(block.back().text)};
  } else if (ends_with_mark && (markup.starts_with(off, on) || closing_form(on).empty())) {
    const std::string_view close = markup.trimmed(markup.without_start(off, on));
    if (!close.empty()) return Section{std::string(on), std::string(close)};
  }
  if (const std::string close = closing_form(on); !close.empty()) return Section{std::string(on), close};
  return std::nullopt;
}

/// The marks at which the template cuts reasoning out of earlier answers, as with `split('</think>')`.
std::optional<Section> as_stripped(const TurnSamples& turns, std::string_view source, const Markup& markup) {
  constexpr size_t most_tries = 8;
  std::set<std::string_view> closes;
  for (size_t at = source.find("split("); at != source.npos && closes.size() < most_tries;
       at = source.find("split(", at + 1)) {
    const std::string_view quoted = source.substr(at + 6, 64);
    const std::string_view close = between(quoted, quoted.substr(0, 1), quoted.substr(0, 1));
    const auto piece = markup.first_piece(close);
    if (!piece || !piece->is_mark() || close.substr(1, 1) != "/" || !closes.insert(close).second) continue;
    const std::string open = std::string(close).erase(1, 1);
    const std::string turn = turns.turn_of(
        {{user(), assistant(open + std::string(sample_reasoning).append(close).append(sample_answer)),
          user(sample_follow_up)}});
    if (has(turn, sample_answer) && !has(turn, sample_reasoning)) return Section{open, std::string(close)};
  }
  return std::nullopt;
}

}  // namespace

TextFormat learn_reasoning(const TurnSamples& turns, std::string_view source, const Markup& markup) {
  std::optional<Section> found = as_rendered(turns, markup);
  if (!found) found = as_prompted(turns, markup);
  if (!found) found = as_stripped(turns, source, markup);
  if (!found) return {};

  auto& [open, close] = *found;
  std::string other_close;
  const std::string_view prompted = turns.thinking_prompt;
  if (trim_left(open).empty()) {
    const auto last = markup.last_piece(turns.header);
    const bool is_prompted = !trim_left(prompted).empty() && !markup.ends_with(prompted, close);
    open = is_prompted ? prompted : last && last->is_mark() ? last->text : "";
  } else if (!closing_form(prompted).empty() && !markup.starts_with(prompted, open) &&
             close == closing_form(open)) {
    // The prompt opens reasoning with another tag than earlier messages have, so either tag may close it.
    open = prompted;
    other_close = std::exchange(close, closing_form(prompted));
  }
  return {
      .reasoning = {pattern_for(open), pattern_for(close)},
      .other_reasoning_close = pattern_for(other_close),
      .is_reasoning_known = true,
      .always_closes_reasoning = has(turns.answer, close) || !has(turns.reasoned_answer, sample_reasoning)};
}

}  // namespace norma::chat
