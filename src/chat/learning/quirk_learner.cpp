#include "chat/learning/quirk_learner.h"

#include <fmt/format.h>

#include <algorithm>

#include "chat/learning/samples.h"

namespace norma::chat {
namespace {

using namespace sample;

/// Whether a list of parts was printed as it is.
bool shows_parts(std::string_view text) { return has(text, "{'type': 't") || has(text, R"({"type": "t)"); }

class QuirkLearner {
 public:
  QuirkLearner(const RenderWithQuirks& render, std::string_view source) : render_(render), source_(source) {}

  Quirks learn() {
    learn_roles();
    learn_calls();
    learn_place_of_reasoning();
    learn_parts();
    return quirks_;
  }

 private:
  /// Empty if the template fails on `sample`, or drops any of its text.
  std::optional<std::string> try_sample(const Request& sample) const {
    std::optional<std::string> text = render_(sample, quirks_);
    if (!text) return std::nullopt;
    std::string_view after_calls = *text;
    for (const Message& message : sample.messages) {
      if (message.reasoning.empty() && !has(*text, message.content)) return std::nullopt;
      for (size_t count = message.calls.size(); count > 0; --count) {
        if (!has(after_calls, sample_value)) return std::nullopt;
        after_calls = after_word(after_calls, sample_value);
      }
    }
    return text;
  }

  /// Turns on the quirk if `sample` needs it.
  void adopt_if_needed(bool Quirks::* quirk, const Request& sample) {
    if (try_sample(sample)) return;
    quirks_.*quirk = true;
    quirks_.*quirk = try_sample(sample).has_value();
  }

  void learn_roles() {
    const Message system{"system", "SampleSystem"};
    const Message instruction{"system", "SampleInstruction"};
    const Message follow_up = user(sample_follow_up);
    adopt_if_needed(&Quirks::tools_left_undefined, {{user()}});
    adopt_if_needed(&Quirks::functions_and_datetime, {{user()}});
    adopt_if_needed(&Quirks::content_as_parts, {{user()}});
    adopt_if_needed(&Quirks::always_has_reasoning, {{user(), assistant(), follow_up}});
    adopt_if_needed(&Quirks::fills_empty_messages, {{user(), assistant(""), follow_up}});
    adopt_if_needed(&Quirks::system_as_user, {{system, user()}});
    adopt_if_needed(&Quirks::later_system_as_user, {{system, user(), assistant(), instruction, follow_up}});
    adopt_if_needed(&Quirks::roles_alternate, {{user(), follow_up}});
    adopt_if_needed(&Quirks::starts_with_user, {{assistant(), user()}});
    adopt_if_needed(&Quirks::starts_with_user, {{system}});
    // A template that prints any role would pass a sample, though its model has never seen this one.
    quirks_.developer_as_system = !has(source_, "'developer'") && !has(source_, "\"developer\"");
    adopt_if_needed(&Quirks::developer_as_system, {{{"developer", system.content},
                                                    user(),
                                                    assistant(),
                                                    {"developer", instruction.content},
                                                    follow_up}});
  }

  /// Finds how the template wants a call in the history, and returns a prompt with one. Empty if it has no
  /// way.
  std::string learn_call_spelling() {
    // The best spelling is the shortest that leaves no trace of Python in the prompt.
    Quirks best = quirks_;
    std::string best_text;
    for (const bool as_string : {false, true}) {
      for (const bool as_none : {false, true}) {
        quirks_.arguments_as_string = as_string;
        quirks_.empty_content_as_none = as_none;
        const std::optional<std::string> text = try_sample(with_calls(1));
        if (!text || has(*text, fmt::format("{{'{}': '{}'", sample_key, sample_value))) continue;
        if (!best_text.empty() && text->size() >= best_text.size()) continue;
        best = quirks_;
        best_text = *text;
      }
      if (!best_text.empty()) break;
    }
    quirks_ = best;
    return best_text;
  }

  void learn_calls() {
    const std::optional<std::string> listing = try_sample({{user()}, functions()});
    quirks_.functions_as_text = !listing || !has(*listing, sample_description);
    const std::string called = learn_call_spelling();
    quirks_.drops_calls = called.empty();
    if (quirks_.drops_calls) {
      quirks_.calls_as_text = true;
      adopt_if_needed(&Quirks::results_as_text, with_calls(1));
      quirks_.calls_as_text = false;
      return;
    }
    const std::string_view call = between(called, sample_question, sample_value);
    quirks_.ids_name_functions =
        has(call, sample_id_prefix) && !has(between(called, sample_question, sample_result), sample_function);
    adopt_if_needed(&Quirks::nine_character_ids, with_calls(1, two_strings(), "call_with_a_long_id_"));
    adopt_if_needed(&Quirks::one_call_per_message, with_calls(2));
    adopt_if_needed(&Quirks::content_of_calls_as_reasoning, reasoned_call(sample_answer));
  }

  static Request reasoned_call(std::string_view content) {
    Request request = with_calls(1);
    request.messages[1].content = content;
    request.messages[1].reasoning = sample_reasoning;
    request.thinking = true;
    return request;
  }

  bool shows_reasoning() const {
    const Request answer{.messages = {user(), assistant(sample_answer, sample_reasoning)},
                         .ending = Ending::closed,
                         .thinking = true};
    const std::string text =
        render_(answer, quirks_).value_or("") + render_(reasoned_call(""), quirks_).value_or("");
    return has(text, sample_reasoning) && !shows_parts(text);
  }

  void learn_place_of_reasoning() {
    if (shows_reasoning()) return;
    for (const std::string_view key : {"reasoning", "thought", "thoughts", "think", "tool_plan"}) {
      quirks_.reasoning_key = key;
      if (has(source_, key) && shows_reasoning()) return;
    }
    quirks_.reasoning_key = {};
    quirks_.reasoning_as_part = true;
    quirks_.reasoning_as_part = shows_reasoning();
  }

  void learn_parts() {
    const Request conversation{{{"system", "SampleSystem"}, user(), assistant(), user(sample_follow_up)}};
    for (auto [role, request] : {std::pair{"system", conversation},
                                 {"user", {{user()}}},
                                 {"assistant", conversation},
                                 {"tool", with_calls(1)}}) {
      const bool takes_text = try_sample(request).has_value();
      Message& message = *std::ranges::find(request.messages, role, &Message::role);
      message.template_fields = fmt::format(
          R"({{"content": [{{"type": "text", "text": "{}"}}, {{"type": "text", "text": "SamplePart"}}]}})",
          message.content);
      quirks_.roles_with_parts.emplace_back(role);
      const std::optional<std::string> text = try_sample(request);
      // One that takes no sample at all may need members in its parts that only the client knows.
      const bool takes_parts =
          text ? has(*text, "SamplePart") && !shows_parts(*text) : !takes_text && message.role != "tool";
      if (!takes_parts) quirks_.roles_with_parts.pop_back();
    }
  }

  const RenderWithQuirks& render_;
  std::string_view source_;
  Quirks quirks_;
};

}  // namespace

Quirks learn_quirks(const RenderWithQuirks& render, std::string_view source) {
  return QuirkLearner(render, source).learn();
}

}  // namespace norma::chat
