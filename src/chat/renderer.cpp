#include "chat/renderer.h"

#include <algorithm>

#include "jinja/strings.h"

namespace norma::chat {
namespace {

bool has_text(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

/// There are dozens of samples, and an endless template would use up the steps on each.
constexpr size_t kMostStepsForSample = 100'000;

const Message kSystem{"system", "SampleSystem"};
const Message kQuestion{"user", "SampleQuestion"};
const Message kAnswer{"assistant", "SampleAnswer"};
const Message kFollowUp{"user", "SampleFollowUp"};
const Function kFunction{
    "sample_function", "SampleDescription",
    R"({"type": "object", "properties": {"sample_key": {"type": "string", "description": "A key"}},
                             "required": ["sample_key"]})"};

/// A question, a message with `count` calls, and their results.
Request sample_with_calls(int count, std::string_view id_prefix = "sampleid") {
  Request sample{{kQuestion, {"assistant", ""}}, {kFunction}};
  for (int i = 0; i < count; ++i) {
    const std::string id = fmt::format("{}{}", id_prefix, i);
    sample.messages[1].calls.push_back(
        {id, kFunction.name, fmt::format(R"({{"sample_key": "SampleValue{}"}})", i)});
    sample.messages.push_back({.role = "tool", .content = fmt::format("SampleResult{}", i), .call_id = id});
  }
  return sample;
}

/// Settings such as `reasoning_effort` may become part of a token. Documents and the like stay verbatim.
void add_template_arguments(jinja::Dict& variables, std::string_view json) {
  const jinja::Value arguments = parse_object(json, "the template's arguments");
  for (const auto& [name, value] : *arguments.dict()) {
    variables.set(name, value.string() ? jinja::Text(value.as_text().bytes()) : value);
  }
}

}  // namespace

Renderer::Renderer(std::string_view source, jinja::Dict constants)
    : template_(source), constants_(std::move(constants)), text_format_(find_text_format(source)) {
  learn_roles(source);
  learn_calls(source);
}

Rendering Renderer::render(const Request& request) const {
  if (request.messages.empty()) fail("the conversation has no messages");
  try {
    return {render_with(request, quirks_), quirks_.call_format};
  } catch (const Error&) {
    // Templates that turn schemas into prose fail on shapes that their authors did not foresee.
    if (request.functions.empty() || quirks_.functions_as_text) throw;
    return {render_with(request, quirks_.with_fallback_calls()), &fallback_call_format()};
  }
}

jinja::Text Renderer::render_with(const Request& request, const Quirks& quirks, size_t most_steps) const {
  if (request.ending == Ending::open_message) {
    // The prompt is cut at a mark, as a template may trim or repeat the message itself.
    constexpr std::string_view kMark = "EndOfOpenMessage";
    Request marked = request;
    marked.ending = Ending::closed;
    marked.messages.back().content += kMark;
    const jinja::Text text = render_with(marked, quirks, most_steps);
    const size_t end = jinja::find_last_bytes(text.bytes(), kMark);
    if (end == std::string_view::npos) fail("the template drops the last message, so it cannot be continued");
    return text.slice(0, end);
  }
  jinja::Dict variables = constants_;
  if (request.thinking) {
    for (const char* name : {"enable_thinking", "thinking"}) variables.set(name, *request.thinking);
  }
  variables.set("add_generation_prompt", request.ending == Ending::new_turn);
  add_template_arguments(variables, request.template_arguments);
  for (const auto& [name, value] : conversation_variables(request, quirks)) variables.set(name, value);
  jinja::Text text = template_.render(variables, most_steps);
  if (text.empty()) fail("the template gives an empty prompt");
  return text;
}

std::optional<std::string> Renderer::try_sample(const Request& sample) const {
  std::string text;
  try {
    text = render_with(sample, quirks_, kMostStepsForSample).bytes();
  } catch (const Error&) {
    return std::nullopt;
  }
  for (const Message& message : sample.messages) {
    if (message.reasoning.empty() && !has_text(text, message.content)) return std::nullopt;
    for (size_t i = 0; i < message.calls.size(); ++i) {
      if (!has_text(text, fmt::format("SampleValue{}", i))) return std::nullopt;
    }
  }
  return text;
}

void Renderer::adopt_if_needed(bool Quirks::* quirk, const Request& sample) {
  if (try_sample(sample)) return;
  quirks_.*quirk = true;
  quirks_.*quirk = try_sample(sample).has_value();
}

void Renderer::learn_roles(std::string_view source) {
  const Message instruction{"system", "SampleInstruction"};
  adopt_if_needed(&Quirks::tools_left_undefined, {{kQuestion}});
  adopt_if_needed(&Quirks::functions_and_datetime, {{kQuestion}});
  adopt_if_needed(&Quirks::content_as_parts, {{kQuestion}});
  adopt_if_needed(&Quirks::system_as_user, {{kSystem, kQuestion}});
  adopt_if_needed(&Quirks::later_system_as_user, {{kSystem, kQuestion, kAnswer, instruction, kFollowUp}});
  adopt_if_needed(&Quirks::roles_alternate, {{kQuestion, kFollowUp}});
  adopt_if_needed(&Quirks::starts_with_user, {{kAnswer, kQuestion}});
  adopt_if_needed(&Quirks::starts_with_user, {{kSystem}});
  // A template that prints any role would pass a sample, though its model has never seen this one.
  quirks_.developer_as_system = !has_text(source, "'developer'") && !has_text(source, "\"developer\"");
  adopt_if_needed(
      &Quirks::developer_as_system,
      {{{"developer", kSystem.content}, kQuestion, kAnswer, {"developer", instruction.content}, kFollowUp}});
}

std::string Renderer::learn_call_spelling() {
  // The best spelling is the shortest that leaves no trace of Python in the prompt.
  Quirks best = quirks_;
  std::string best_text;
  for (const bool as_string : {false, true}) {
    for (const bool as_none : {false, true}) {
      quirks_.arguments_as_string = as_string;
      quirks_.empty_content_as_none = as_none;
      const std::optional<std::string> text = try_sample(sample_with_calls(1));
      if (!text || has_text(*text, "{'sample_key': 'Sample")) continue;
      if (!best_text.empty() && text->size() >= best_text.size()) continue;
      best = quirks_;
      best_text = *text;
    }
    if (!best_text.empty()) break;
  }
  quirks_ = best;
  return best_text;
}

void Renderer::learn_calls(std::string_view source) {
  const std::optional<std::string> listing = try_sample({{kQuestion}, {kFunction}});
  quirks_.functions_as_text = !listing || !has_text(*listing, kFunction.description);
  const std::string sample = learn_call_spelling();
  quirks_.calls_as_text = sample.empty();

  const size_t turn = sample.empty() ? 0 : sample.rfind(kQuestion.content);
  quirks_.call_format = find_call_format(source, std::string_view(sample).substr(turn), kFunction.name);
  const bool needs_json = quirks_.functions_as_text || quirks_.calls_as_text;
  if (!quirks_.call_format ||
      (needs_json && !std::holds_alternative<JsonArguments>(quirks_.call_format->arguments))) {
    quirks_ = quirks_.with_fallback_calls();
    return;
  }

  adopt_if_needed(&Quirks::nine_character_ids, sample_with_calls(1, "call_with_a_long_id_"));
  adopt_if_needed(&Quirks::one_call_per_message, sample_with_calls(2));
  Request talkative = sample_with_calls(1);
  talkative.messages[1].content = kAnswer.content;
  talkative.messages[1].reasoning = "SampleReasoning";
  adopt_if_needed(&Quirks::content_of_calls_as_reasoning, talkative);
}

}  // namespace norma::chat
