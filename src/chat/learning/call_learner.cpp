#include "chat/learning/call_learner.h"

#include <algorithm>

#include "chat/learning/notation_learner.h"
#include "chat/learning/samples.h"

namespace norma::chat {
namespace {

using namespace sample;

constexpr std::string_view any_id = "SampleId";
constexpr std::string_view any_number = "SampleCount";

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  for (size_t at = text.find(old); at != text.npos; at = text.find(old, at + with.size()))
    text.replace(at, old.size(), with);
  return text;
}

/// Gives all calls one name, id and number, so that their markup can be compared.
std::string made_alike(std::string calls, const Markup& markup) {
  calls = replaced(std::move(calls), sample_other_function, sample_function);
  for (const char digit : {'0', '1'})
    calls = replaced(std::move(calls), std::string(sample_id_prefix) + digit, any_id);

  const std::string_view text = calls;
  const auto is_alphanumeric = [&](size_t at) {
    return at < text.size() && text[at] != '_' && is_word_byte(text[at]);
  };
  std::string alike;
  size_t done = 0;
  for (const Piece& piece : markup.pieces(text)) {
    if (piece.kind == Piece::Kind::token) continue;
    for (size_t at = before(text, piece.text).size(); at < through(text, piece.text).size(); ++at) {
      if (text[at] < '0' || text[at] > '2' || is_alphanumeric(at - 1) || is_alphanumeric(at + 1)) continue;
      alike.append(text.substr(done, at - done)).append(any_number);
      done = at + 1;
    }
  }
  return alike.append(text.substr(done));
}

std::string pattern_of(std::string_view text) {
  return replaced(replaced(replaced(pattern_for(text), sample_function, "$N"), any_id, "$I"), any_number,
                  "$D");
}

bool has_gap(std::string_view text) { return has(pattern_of(text), "$"); }

/// The markup of two calls: `open head ARGUMENTS tail separator head ARGUMENTS tail close`.
struct Parts {
  std::string open = {};
  std::string head = {};
  std::string tail = {};
  std::optional<std::string> separator = {};
  std::string close = {};
};

Parts parts_of_pair(std::string_view pair, std::string_view arguments, const Markup& markup) {
  const std::string_view first = before_word(pair, arguments);
  const std::string_view middle = between(pair, arguments, arguments);
  const std::string_view last = after_word(after_word(pair, arguments), arguments);
  const std::string_view tail = markup.common_start(middle, last);
  const std::string_view head = markup.common_end(first, after(middle, tail));
  return {.open = std::string(before(first, head)),
          .head = std::string(head),
          .tail = std::string(tail),
          .separator = std::string(markup.without_end(after(middle, tail), head)),
          .close = std::string(markup.without_start(last, tail))};
}

/// Where no mark opens the calls as a whole, the one that opens each serves.
void move_first_mark_to_open(Parts& parts, const Markup& markup) {
  if (!trim_left(parts.open).empty()) return;
  // The white space before the first call goes with each head, and so not with the separator too.
  if (parts.separator && !parts.open.empty()) parts.separator->resize(trim_right(*parts.separator).size());
  parts.head.insert(0, std::exchange(parts.open, {}));
  const std::string head = parts.head;
  const std::vector<Piece> pieces = markup.pieces(head);
  if (pieces.empty() || !pieces[0].is_mark() || has_gap(pieces[0].text)) return;
  // A mark that opens several kinds of section is taken with the word after it: `<|open|>call<|sep|>`.
  const auto next = std::find_if(pieces.begin() + 1, pieces.end(), [](const Piece& piece) {
    return piece.kind != Piece::Kind::word || has_gap(piece.text);
  });
  const bool goes_on =
      next - pieces.begin() > 1 && next != pieces.end() && next->is_mark() && !has_gap(next->text);
  const std::string_view mark = through(head, goes_on ? next->text : pieces[0].text);
  parts.open = mark;
  parts.head = after(head, mark);
  if (parts.separator) *parts.separator += mark;
}

/// Arguments in tags need a mark that ends their list. This takes it from the start of the call's tail.
std::string take_end_of_tags(Parts& parts, const Markup& markup) {
  const std::string tail = parts.tail;
  const std::vector<Piece> pieces = markup.pieces(tail);
  const bool first_suffices = pieces.size() > 1 && pieces[0].is_mark() && pieces[1].is_mark();
  std::string_view end = first_suffices ? through(tail, pieces[0].text) : tail;
  end = end.substr(0, end.find(sample_function));
  parts.tail = after(tail, end);
  return trim_left(end).empty() ? "" : "~" + pattern_of(end);
}

/// The pattern, and the same without its id, which models often leave to the server.
std::vector<std::string> with_optional_id(const std::string& pattern) {
  const size_t id = pattern.find("$I");
  if (id == pattern.npos) return {pattern};
  const size_t name = pattern.find("$N");
  const size_t member = pattern.rfind(',', id);
  const bool is_in_json =
      member != pattern.npos && pattern.substr(id).starts_with("$I\"") && (name <= member || name >= id);
  if (is_in_json) return {pattern, pattern.substr(0, member) + pattern.substr(id + 3)};
  if (name < id && pattern.substr(id + 2).starts_with('['))
    return {pattern, pattern.substr(0, name + 2) + pattern.substr(id + 2)};
  return {pattern};
}

/// The pattern of `text`, with any white space allowed before it.
std::string loose(std::string_view text) {
  return (trim_left(text).size() == text.size() ? "~" : "") + pattern_of(text);
}

}  // namespace

std::optional<CallFormat> learn_call_format(const WriteCalls& write, const Markup& markup) {
  const std::string call = made_alike(write(1, two_strings()), markup);
  if (!has(call, sample_function)) return std::nullopt;
  auto store = std::make_shared<std::deque<std::string>>();
  std::optional<FoundArguments> arguments = learn_notation(call, write, markup, *store);
  if (!arguments) return std::nullopt;

  const std::string pair = made_alike(write(2, two_strings()), markup);
  const std::string_view after_lone_call = after(call, arguments->text);
  Parts parts{.head = std::string(before(call, arguments->text)), .tail = std::string(after_lone_call)};
  if (has(after_word(pair, arguments->text), arguments->text))
    parts = parts_of_pair(pair, arguments->text, markup);
  if (!has(parts.head + parts.tail, sample_function)) return std::nullopt;
  const std::string_view lone_close = markup.without_start(after_lone_call, parts.tail);
  move_first_mark_to_open(parts, markup);

  CallFormat format{.arguments = arguments->notation, .notation_text = store};
  if (auto* tags = std::get_if<TaggedArguments>(&format.arguments)) {
    tags->end = store->emplace_back(take_end_of_tags(parts, markup));
    if (tags->end.empty()) return std::nullopt;
  }
  format.open = pattern_of(trim_left(parts.open));
  format.heads = with_optional_id(format.open.empty() ? pattern_of(parts.head) : loose(parts.head));
  format.tails = with_optional_id(trim_left(parts.tail).empty() ? "" : loose(parts.tail));
  format.separator = parts.separator ? loose(*parts.separator) : "";
  format.closes = {trim_left(parts.close).empty() ? "" : loose(parts.close)};
  if (trim_left(lone_close).empty() && !format.closes.front().empty()) format.closes.emplace_back();

  const std::string bare = made_alike(write(1, "{}"), markup);
  const std::string_view unit = markup.without_end(markup.without_start(bare, parts.open), lone_close);
  if (has(unit, sample_function) && !markup.starts_with(unit, parts.head))
    format.without_arguments = loose(unit);
  return format;
}

}  // namespace norma::chat
