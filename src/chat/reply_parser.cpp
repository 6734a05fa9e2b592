#include <algorithm>

#include "chat/argument_readers.h"
#include "chat/history.h"
#include "chat/reply.h"
#include "chat/reply_plan.h"

namespace norma::chat {
namespace {

/// The first of the patterns that does not rule itself out.
template <class Patterns, class Try>
Match first_match(const Patterns& patterns, Try try_one) {
  for (const auto& pattern : patterns) {
    if (const Match match = try_one(pattern); match.outcome != Match::Outcome::no) return match;
  }
  return {};
}

}  // namespace

/// Each step consumes text only when no later text could change its meaning.
class ReplyParser::Machine {
 public:
  explicit Machine(std::shared_ptr<const ReplyPlan> plan) : plan_(std::move(plan)) {
    if (plan_->start == ReplyPlan::Start::in_reasoning)
      enter(Delta::Kind::reasoning, text_format().reasoning.close);
    if (plan_->start == ReplyPlan::Start::in_content) enter(Delta::Kind::content, "");
    drops_space_ =
        plan_->start == ReplyPlan::Start::in_reasoning || plan_->start == ReplyPlan::Start::after_reasoning;
  }

  std::vector<Delta> push(std::string_view text) {
    held_ += text;
    rest_ = held_;
    while (!rest_.empty() && step()) {
    }
    held_.erase(0, held_.size() - rest_.size());
    return std::exchange(deltas_, {});
  }

  std::vector<Delta> finish() {
    ended_ = true;
    deltas_ = push("");
    if (reasoning_end().empty()) emit(Delta::Kind::content, space_);
    space_.clear();
    return std::exchange(deltas_, {});
  }

  const Message& message() const { return message_; }

  std::string_view reasoning_end() const {
    return state_ == State::text && kind_ == Delta::Kind::reasoning ? section_close_ : "";
  }

 private:
  enum class State { between_sections, text, arguments, tail, between_calls };

  const TextFormat& text_format() const { return *plan_->text_format; }
  const CallFormat& call_format() const { return *plan_->call_format; }

  /// Returns whether it got any further.
  bool step() {
    switch (state_) {
      case State::between_sections:
        return step_between_sections();
      case State::text:
        return step_in_text();
      case State::arguments:
        return step_in_arguments();
      case State::tail:
        return step_at_tail();
      case State::between_calls:
        return step_between_calls();
    }
    return false;
  }

  bool step_between_sections() {
    write_text(take(rest_.size() - trim_left(rest_).size()));
    if (rest_.empty()) return false;
    if (const Match call = find_call(call_opening()); is_live(call)) return begin_call(call);
    if (const Match open = find(text_format().reasoning.open); is_live(open)) {
      return pass(open) && enter(Delta::Kind::reasoning, text_format().reasoning.close);
    }
    for (const Section& wrapper : text_format().wrappers) {
      // JSON may quote any markup, so content that follows a schema runs to the end.
      if (const Match open = match_start(wrapper.open, rest_); is_live(open)) {
        return pass(open) && enter(Delta::Kind::content, plan_->content_schema.empty() ? wrapper.close : "");
      }
    }
    return enter(Delta::Kind::content, "");
  }

  bool step_in_text() {
    const Pattern opening =
        kind_ == Delta::Kind::content && plan_->content_schema.empty() ? call_opening() : "";
    if (const Match close = find(section_close_); is_live(close)) return pass(close);
    if (const Match call = opening.empty() ? Match{} : find_call(opening); is_live(call))
      return begin_call(call);
    const std::string first_bytes = std::string(section_close_.substr(0, 1)).append(opening.substr(0, 1));
    write_text(take(rest_.find_first_of(first_bytes, 1)));
    return true;
  }

  bool step_in_arguments() {
    std::string json;
    const bool complete = arguments_->read(rest_, json);
    emit(Delta::Kind::arguments, json);
    if (complete) state_ = State::tail;
    return complete;
  }

  bool step_at_tail() {
    rest_ = trim_left(rest_);
    const Match tail =
        first_match(call_format().tails, [&](Pattern pattern) { return match_start(pattern, rest_); });
    if (tail.undecided()) return false;
    take(tail.size);
    state_ = tail.matched() ? State::between_calls : State::between_sections;
    return true;
  }

  bool step_between_calls() {
    rest_ = trim_left(rest_);
    const Match next = find_call(call_format().separator);
    if (next.outcome != Match::Outcome::no) return begin_call(next);
    const Match close = match_start(call_format().close, rest_);
    if (close.undecided()) return false;
    take(close.size);
    state_ = State::between_sections;
    return true;
  }

  /// Whether the markup is there, or may yet be.
  bool is_live(const Match& match) const { return match.matched() || (match.undecided() && !ended_); }

  Match find(Pattern markup) const { return markup.empty() ? Match{} : match_start(markup, rest_); }

  Pattern call_opening() const { return plan_->call_format ? call_format().open : ""; }

  const ReplyPlan::Callable* function_named(std::string_view name) const {
    const auto found = std::ranges::find(plan_->functions, name, &ReplyPlan::Callable::name);
    return found == plan_->functions.end() ? nullptr : &*found;
  }

  /// Only a function that may be called makes a call.
  Match find_call(Pattern before) const {
    if (plan_->functions.empty()) return {};
    return first_match(call_format().heads, [&](Pattern head) {
      const Match match = match_call_start(call_format(), before, head, rest_);
      return match.matched() && !function_named(match.name) ? Match{} : match;
    });
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Steps over markup, if it is decided, and drops the white space on both sides of it.
  bool pass(const Match& markup) {
    if (!markup.matched()) return false;
    take(markup.size);
    space_.clear();
    drops_space_ = true;
    state_ = State::between_sections;
    return true;
  }

  bool enter(Delta::Kind kind, Pattern close) {
    state_ = State::text;
    kind_ = kind;
    section_close_ = close;
    return true;
  }

  bool begin_call(const Match& start) {
    if (!pass(start)) return false;
    const std::string id = nine_character_id(fmt::format("{}/{}", plan_->id_seed, message_.calls.size()));
    message_.calls.push_back({"call_" + id, std::string(start.name), ""});
    deltas_.push_back({Delta::Kind::call, std::string(start.name), message_.calls.size() - 1});
    arguments_ = make_argument_reader(call_format().arguments, function_named(start.name)->schema);
    state_ = State::arguments;
    return true;
  }

  /// Holds back white space at the end, in case markup follows.
  void write_text(std::string_view text) {
    if (drops_space_) text = trim_left(text);
    const std::string_view words = trim_right(text);
    if (!words.empty()) {
      if (std::exchange(drops_space_, false) && !field(kind_).empty()) space_ = "\n\n";
      emit(kind_, std::exchange(space_, {}).append(words));
    }
    space_ += text.substr(words.size());
  }

  std::string& field(Delta::Kind kind) {
    if (kind == Delta::Kind::arguments) return message_.calls.back().arguments;
    return kind == Delta::Kind::reasoning ? message_.reasoning : message_.content;
  }

  void emit(Delta::Kind kind, std::string_view text) {
    if (text.empty()) return;
    field(kind) += text;
    if (deltas_.empty() || deltas_.back().kind != kind) {
      deltas_.push_back({kind, "", kind == Delta::Kind::arguments ? message_.calls.size() - 1 : 0});
    }
    deltas_.back().text += text;
  }

  std::shared_ptr<const ReplyPlan> plan_;
  Message message_{"assistant", ""};
  std::vector<Delta> deltas_;

  std::string held_;
  std::string_view rest_;  ///< What is left of held_, during a push.
  bool ended_ = false;

  State state_ = State::between_sections;
  Delta::Kind kind_ = Delta::Kind::content;
  Pattern section_close_;
  std::string space_;
  bool drops_space_ = false;
  std::unique_ptr<ArgumentReader> arguments_;
};

ReplyParser::ReplyParser(const Prompt& prompt) : machine_(std::make_unique<Machine>(prompt.reply)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<Delta> ReplyParser::push(std::string_view text) { return machine_->push(text); }
std::vector<Delta> ReplyParser::finish() { return machine_->finish(); }
const Message& ReplyParser::message() const { return machine_->message(); }
std::string_view ReplyParser::reasoning_end() const { return machine_->reasoning_end(); }

std::string_view reply_bytes(const Prompt& prompt, Token token) {
  const ReplyPlan& plan = *prompt.reply;
  const std::string_view bytes = plan.tokenizer.bytes(token);
  if (plan.tokenizer.ends_generation(token)) return "";
  if (!plan.tokenizer.vocabulary().is_control(token)) return bytes;
  return mentions(*plan.text_format, bytes) || (plan.call_format && mentions(*plan.call_format, bytes))
             ? bytes
             : "";
}

}  // namespace norma::chat
