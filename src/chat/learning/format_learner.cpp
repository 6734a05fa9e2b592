#include "chat/learning/format_learner.h"

#include <algorithm>

#include "chat/learning/call_learner.h"
#include "chat/learning/reasoning_learner.h"
#include "chat/learning/turn_samples.h"
#include "chat/learning/written_formats.h"

namespace norma::chat {
namespace {

using namespace sample;

/// Where the last of the sample calls' names and values ends in `text`.
size_t end_of_call_words(std::string_view text) {
  size_t end = 0;
  for (const std::string_view word :
       {sample_function, sample_other_function, sample_other_value, sample_value, sample_number}) {
    if (has(text, word)) end = std::max(end, text.rfind(word) + word.size());
  }
  return end;
}

class FormatLearner {
 public:
  FormatLearner(const Render& render, std::string_view source, const text::Tokenizer& tokenizer)
      : source_(source), tokenizer_(tokenizer), markup_(tokenizer), turns_(render, markup_) {}

  LearnedFormat learn() {
    format_.text = learn_reasoning(turns_, source_, markup_);
    TextFormat written = format_.text;
    add_written_text_format(written, source_);
    format_.text.reasoning = written.is_reasoning_known ? written.reasoning : usual_reasoning();
    format_.text.is_reasoning_known = written.is_reasoning_known;
    learn_wrapper();
    std::ranges::copy(written.wrappers, std::back_inserter(format_.text.wrappers));

    std::optional<CallFormat> calls = learn_call_format(
        [&](int count, std::string_view arguments) { return calls_alone(count, arguments); }, markup_);
    writes_calls_ = calls.has_value();
    add_written_call_format(calls, source_, tokenizer_.vocabulary());
    format_.calls = calls.value_or(fallback_call_format());
    format_.calls.precedes_content =
        writes_calls_ && has(after_word(turns_.remark_and_call, sample_value), sample_answer);

    learn_endings();
    note_traits_of_marks();
    return {std::move(format_), calls.has_value()};
  }

 private:
  std::string_view without_empty_reasoning(std::string_view turn) const {
    const TextFormat& format = format_.text;
    if (!format.is_reasoning_known) return turn;
    for (const Pattern mark : {Pattern(format.reasoning.open), Pattern(format.reasoning.close)})
      turn = markup_.without_start(turn, text_of(mark));
    if (format.other_reasoning_close.empty()) return turn;
    const std::string close = text_of(format.other_reasoning_close);
    return has(turn, close) ? after_word(turn, close) : turn;
  }

  /// Finds the marks around content, and what is then left to close the turn.
  void learn_wrapper() {
    const std::string& answer = has(turns_.answer, sample_answer) ? turns_.answer : turns_.earlier_answer;
    const std::string_view open = without_empty_reasoning(before_word(answer, sample_answer));
    const std::string_view after_answer = after_word(turns_.answer, sample_answer);
    const bool has_open = !trim_left(open).empty();

    Request lone_call = with_calls(1);
    lone_call.messages.pop_back();
    lone_call.ending = Ending::closed;
    const std::string call = turns_.turn_of(lone_call);
    const std::string_view call_open =
        markup_.without_start(without_empty_reasoning(before_call(call)), open);
    const std::string_view to_call = before_call(after_word(turns_.remark_and_call, sample_answer));

    std::string close;
    // Some templates write a remark before calls as reasoning, or after the calls, or not at all.
    const std::string_view before_remark = before_word(turns_.remark_and_call, sample_answer);
    const bool is_content = has_open
                                ? markup_.ends_with(before_remark, open)
                                : !markup_.ends_with(before_remark, text_of(format_.text.reasoning.open));
    if (is_content && has(before_word(turns_.remark_and_call, sample_value), sample_answer)) {
      close = markup_.trimmed(markup_.without_end(to_call, call_open));
      if (close.size() == markup_.trimmed(to_call).size() && !trim_left(call_open).empty()) close.clear();
      if (close.empty() && has_open) close = markup_.trimmed(markup_.common_start(to_call, after_answer));
    } else if (has_open) {
      close = markup_.trimmed(before(after_answer, markup_.common_end(after_answer, call)));
    }
    close.resize(markup_.before_end_token(close).size());
    if (has_open && close.empty() && reasoning_close_reopens_turn())
      close = text_of(format_.text.reasoning.close);

    if (has_open || !close.empty())
      format_.text.wrappers.push_back({has_open ? pattern_for(open) : "", pattern_for(close)});
    // Text that comes before calls may have an opening mark other than that of an answer.
    const std::string_view remark_open = without_empty_reasoning(before_remark);
    if (has_open && !is_content && !trim_left(remark_open).empty() && !close.empty() &&
        markup_.starts_with(to_call, close)) {
      format_.text.wrappers.push_back({pattern_for(remark_open), pattern_for(close)});
    }
    wrapper_ = {has_open ? std::string(open) : "", close};
    after_turn_ = markup_.without_start(after_answer, close);
  }

  /// Whether reasoning ends by starting a new message, as with `<|end|><|start|>assistant`.
  bool reasoning_close_reopens_turn() const {
    const std::string close = text_of(format_.text.reasoning.close);
    return format_.text.is_reasoning_known && markup_.pieces(close).size() > 1 &&
           !markup_.common_end(close, turns_.header).empty();
  }

  /// The markup between an answer's wrapper and the user's next words.
  std::string_view to_user() const {
    return markup_.without_start(between(turns_.earlier_answer, sample_answer, sample_follow_up),
                                 wrapper_.close);
  }

  /// What closes the assistant's turn.
  std::string_view turn_close() const { return markup_.common_start(after_turn_, to_user()); }

  /// The token that starts both the user's and the assistant's turns, such as `<|im_start|>`, if any.
  std::string_view any_turn_open() const {
    const auto past_close = [&](std::string_view joint) {
      const auto close = markup_.first_piece(turn_close());
      return close ? markup_.without_start(joint, close->text) : std::string_view();
    };
    const std::string_view open =
        markup_.trimmed(markup_.common_start(past_close(to_user()), past_close(turns_.header)));
    const std::vector<Piece> pieces = markup_.pieces(open);
    return pieces.size() == 1 && pieces[0].kind == Piece::Kind::token ? open : std::string_view();
  }

  /// The calls in a turn that goes on to their results, or nothing if it is not plain where they end.
  std::optional<std::string_view> up_to_end_of_turn(std::string_view turn, bool is_last) const {
    turn = markup_.without_start(without_empty_reasoning(turn), wrapper_.open);
    turn = markup_.without_start(turn, wrapper_.close);
    turn = turn.substr(0, turn.find(sample_result));
    const std::string_view generated = markup_.before_end_token(turn);
    size_t close = turn.npos;
    // A template may leave the turn unclosed, and go on to open another.
    for (const std::string_view mark :
         {markup_.trimmed(markup_.before_end_token(after_turn_)), any_turn_open()}) {
      if (!mark.empty()) close = std::min(close, generated.find(mark, end_of_call_words(generated)));
    }
    if (close == turn.npos && generated.size() == turn.size() && !is_last) return std::nullopt;
    return generated.substr(0, close);
  }

  std::string calls_alone(int count, std::string_view arguments) const {
    Request request = with_calls(count, arguments);
    const std::string answered = turns_.turn_of(request);
    request.messages.resize(2);
    request.ending = Ending::closed;
    const std::string last = turns_.turn_of(request);
    const std::string_view unanswered = *up_to_end_of_turn(last, true);
    // The last message shows best where calls end, but some templates write calls or ids only in earlier
    // ones.
    const std::optional<std::string_view> earlier = up_to_end_of_turn(answered, false);
    const bool is_better = earlier && (!has(unanswered, sample_function) ||
                                       (has(*earlier, sample_id_prefix) && !has(last, sample_id_prefix)));
    return std::string(is_better ? *earlier : unanswered);
  }

  bool is_in_a_mark(std::string_view text) const {
    const auto holds = [&](const std::string& mark) { return has(text_of(mark), text); };
    return std::ranges::any_of(marks_of(format_.text), holds) ||
           std::ranges::any_of(marks_of(format_.calls), holds);
  }

  /// `joint` is the markup between two turns. Each token in it ends a reply, together with as much of what
  /// follows as tells it from the marks within a reply.
  void add_endings(std::string_view joint, bool starts_with_close) {
    const std::vector<Piece> pieces = markup_.pieces(joint);
    for (size_t first = 0; first < pieces.size(); ++first) {
      const Piece& piece = pieces[first];
      const bool is_closing_tag = piece.kind == Piece::Kind::tag && first == 0 && starts_with_close;
      if (!is_closing_tag && (piece.kind != Piece::Kind::token || markup_.ends_generation(piece))) continue;
      if (first > 0 && pieces[first - 1].kind == Piece::Kind::word) continue;
      for (size_t last = first; last < pieces.size() && !markup_.ends_generation(pieces[last]); ++last) {
        const std::string_view ending = from(through(joint, pieces[last].text), piece.text);
        if (is_in_a_mark(ending)) continue;
        add_ending(ending);
        break;
      }
    }
  }

  void add_ending(std::string_view text) {
    if (std::ranges::count(format_.endings, pattern_for(text)) == 0)
      format_.endings.push_back(pattern_for(text));
  }

  void learn_endings() {
    const std::string_view turn_close = this->turn_close();
    add_endings(after_turn_, true);
    add_endings(to_user(), false);
    const std::string_view user_close = markup_.common_start(turns_.header, turn_close);
    format_.turn_close = user_close;
    format_.turn_open = after(turns_.header, user_close);
    add_endings(turns_.header, false);
    if (writes_calls_) {
      const std::string answered = turns_.turn_of(with_calls(1));
      const std::string call = calls_alone(1, two_strings());
      const std::string_view to_result = markup_.without_start(
          between(answered, sample_other_value, sample_result), after_word(call, sample_other_value));
      add_endings(
          to_result.substr(0, std::min(to_result.find(sample_function), to_result.find(sample_id_prefix))),
          false);
    }
    // A mark that closes a section may close the turn too. It ends the reply if no other section follows.
    const std::string close = text_of(format_.text.reasoning.close);
    if (reasoning_close_reopens_turn() && markup_.first_piece(close)->is_mark())
      add_ending(markup_.first_piece(close)->text);
    if (const auto first = markup_.first_piece(turn_close);
        first && first->is_mark() && is_in_a_mark(turn_close))
      add_ending(markup_.trimmed(turn_close));
  }

  std::vector<Token> tokens_among(const std::vector<std::string>& marks) const {
    std::vector<Token> tokens;
    for (const std::string& mark : marks) {
      for (const Piece& piece : markup_tokens_in(tokenizer_, text_of(mark))) tokens.push_back(piece.token);
    }
    std::ranges::sort(tokens);
    tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
    return tokens;
  }

  bool starts_with_mark(Pattern pattern) const {
    const auto first = markup_.first_piece(leading_text(pattern));
    return first && first->is_mark();
  }

  /// Works out which marks can be told from prose, and which tokens they hold.
  void note_traits_of_marks() {
    const CallFormat& calls = format_.calls;
    const std::string start = leading_text(calls.open + calls.heads.front());
    const std::string wrapper =
        format_.text.wrappers.empty() ? "" : text_of(format_.text.wrappers.front().open);
    const bool has_mark = starts_with_mark(calls.open + calls.heads.front());
    format_.always_wraps =
        !wrapper_.open.empty() && (!has_mark || !markup_.common_start(start, wrapper).empty());
    // JSON and Python's lists are found in prose too.
    const bool is_plain = !has_mark && (start.empty() || start.starts_with('{') || start.starts_with('['));
    format_.calls_stand_out = !is_plain && !(format_.always_wraps && calls.open.empty());
    const std::string head = text_of(calls.heads.front());
    const auto first = markup_.first_piece(trim_left(head.substr(head.starts_with('~'))));
    format_.heads_stand_out = !calls.open.empty() && calls.names_function_first() && first &&
                              first->is_mark() && !format_.always_wraps;
    format_.tails_stand_out =
        std::ranges::any_of(markup_.pieces(text_of(calls.tails.front())), &Piece::is_mark);

    std::vector<std::string> text_marks = marks_of(format_.text);
    std::ranges::copy(format_.endings, std::back_inserter(text_marks));
    format_.text_tokens = tokens_among(text_marks);
    format_.call_tokens = tokens_among(marks_of(calls));
  }

  std::string_view source_;
  const text::Tokenizer& tokenizer_;
  Markup markup_;
  TurnSamples turns_;

  ReplyFormat format_;
  Section wrapper_;         ///< The template's own, as plain text.
  std::string after_turn_;  ///< What ends a conversation whose last message is an answer.
  bool writes_calls_ = false;
};

}  // namespace

LearnedFormat learn_format(const Render& render, std::string_view source, const text::Tokenizer& tokenizer) {
  return FormatLearner(render, source, tokenizer).learn();
}

}  // namespace norma::chat
