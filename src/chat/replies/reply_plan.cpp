#include "chat/replies/reply_plan.h"

#include <set>

#include "base/printable.h"
#include "chat/markup.h"
#include "chat/replies/reply.h"
#include "chat/templates/history.h"

namespace norma::chat {
namespace {

using Start = ReplyPlan::Start;

/// What the template itself wrote after the last of the request's text.
std::string_view closing_markup(const jinja::Text& text) {
  constexpr size_t enough = 1024;
  const std::string_view markup =
      text.bytes().substr(text.verbatim().empty() ? 0 : text.verbatim().back().end);
  return markup.substr(markup.size() - std::min(markup.size(), enough));
}

Start start_of_reply(const Request& request, const jinja::Text& text, const ReplyFormat& format,
                     const Markup& markup) {
  if (request.ending == Ending::open_message) return Start::in_content;
  const auto ends_with = [&](Pattern mark) { return markup.ends_with(closing_markup(text), text_of(mark)); };
  const auto& [open, close] = format.text.reasoning;
  for (const Section& wrapper : format.text.wrappers) {
    if (ends_with(wrapper.open)) return Start::in_content;
  }
  if (!format.text.is_reasoning_known) return Start::before_content;
  if (ends_with(open)) return Start::in_reasoning;
  // Where each section is a message of its own, the mark that closes reasoning closes the user's turn too.
  const bool closes_turns = markup.ends_with(format.turn_close + format.turn_open, text_of(close));
  if (!closes_turns && (ends_with(close) || ends_with(format.text.other_reasoning_close)))
    return Start::after_reasoning;
  if (open.empty() && format.text.always_closes_reasoning) return Start::in_reasoning;
  return request.thinking.value_or(true) ? Start::before_reasoning : Start::before_content;
}

bool requires_call(const Request& request) {
  return request.choice == Choice::required || !request.chosen_function.empty();
}

std::vector<ReplyPlan::Callable> callable_functions(const Request& request) {
  std::vector<ReplyPlan::Callable> callable;
  std::set<std::string_view> names;
  for (const Function& function : request.functions) {
    const std::string& name = function.name;
    if (name.size() > Function::max_name_bytes)
      fail("the name of the function '{}' has {} bytes; the limit is {}", printable(name, 40), name.size(),
           Function::max_name_bytes);
    if (name.empty() || name.find_first_of(" \t\r\n\"\\<>[{") != name.npos)
      fail("'{}' cannot be the name of a function", printable(name));
    if (!names.insert(name).second) fail("two functions are named '{}'", printable(name));
    if (request.chosen_function.empty() ? request.choice != Choice::none : name == request.chosen_function) {
      callable.push_back({name, schema_of(function), function.strict});
    }
  }
  if (callable.empty() && !request.chosen_function.empty()) {
    fail("the chosen function '{}' is not among the functions", printable(request.chosen_function));
  }
  if (callable.empty() && requires_call(request)) fail("a call is required, but there are no functions");
  return callable;
}

}  // namespace

ReplyPlan plan_reply(const Request& request, jinja::Text& text, std::shared_ptr<const ReplyFormat> format,
                     const text::Tokenizer& tokenizer) {
  const Markup markup(tokenizer);
  // After results, some templates close the assistant's turn and then count on its being open.
  if (request.ending == Ending::new_turn && request.messages.back().role == "tool" &&
      markup.ends_with(closing_markup(text), format->turn_close)) {
    text.append(format->turn_open);
  }
  Start start = start_of_reply(request, text, *format, markup);
  if (start == Start::in_reasoning && !request.thinking.value_or(true)) {
    text.append(text_of(format->text.reasoning.close));  // The template has no switch.
    start = Start::after_reasoning;
  }
  return {.tokenizer = tokenizer,
          .format = std::move(format),
          .start = start,
          .functions = callable_functions(request),
          .has_functions = !request.functions.empty(),
          .requires_call = requires_call(request),
          .allows_several_calls = request.parallel_calls && request.chosen_function.empty(),
          .is_in_turn = request.ending != Ending::closed,
          .content_schema = request.content_schema,
          .begun_content = request.ending == Ending::open_message ? request.messages.back().content : "",
          .id_seed = nine_character_id(text.bytes())};
}

Prompt with_content_schema(Prompt prompt, std::string schema, bool is_strict) {
  auto plan = std::make_shared<ReplyPlan>(*prompt.reply);
  plan->content_schema = std::move(schema);
  plan->is_content_strict = is_strict;
  prompt.reply = std::move(plan);
  return prompt;
}

Prompt with_endless_turn(Prompt prompt) {
  auto plan = std::make_shared<ReplyPlan>(*prompt.reply);
  plan->is_in_turn = false;
  prompt.reply = std::move(plan);
  return prompt;
}

bool is_made_with(const Prompt& prompt, const text::Tokenizer& tokenizer) {
  return prompt.reply && &prompt.reply->tokenizer.vocabulary() == &tokenizer.vocabulary();
}

bool requires_call(const Prompt& prompt) { return prompt.reply->requires_call; }

}  // namespace norma::chat
