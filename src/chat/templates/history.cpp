#include "chat/templates/history.h"

#include <algorithm>
#include <map>

#include "base/printable.h"
#include "chat/templates/call_writer.h"
#include "chat/templates/images.h"
#include "jinja/printing.h"
#include "jinja/template.h"
#include "text/utf8.h"

namespace norma::chat {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

/// The content of an empty message, for a template that rejects one.
constexpr std::string_view filler = "NormaEmptyMessage";

Text verbatim(std::string_view bytes) { return Text(text::to_valid_utf8(bytes), jinja::Origin::verbatim); }

/// A message whose content may mix the request's text with our markup.
struct Turn {
  std::string role;
  Text content = {};
  Text reasoning = {};
  std::vector<Call> calls = {};
  std::string call_id = {};
  std::string name = {};
  const Message* given = nullptr;  ///< Null for a turn of our own making.
};

using Turns = std::vector<Turn>;

void append_paragraph(Text& text, const Text& paragraph) {
  if (!text.empty() && !paragraph.empty()) text.append("\n\n");
  text.append(paragraph);
}

/// Gives every call an id, and every result the id and name of its call. A result that names no call
/// answers the next one in order.
Turns linked_turns(const std::vector<Message>& messages, std::string_view image_mark) {
  Turns turns;
  std::map<std::string, std::string> names_by_id;
  std::vector<std::string> latest_ids;
  size_t answered = 0;
  for (const Message& message : messages) {
    Turn turn{message.role,
              content_with_marks(message, image_mark),
              verbatim(message.reasoning),
              message.calls,
              message.call_id,
              message.name,
              &message};
    if (!turn.calls.empty()) latest_ids.clear();
    for (Call& call : turn.calls) {
      // The name is copied into each of the call's results.
      if (call.name.size() > Function::max_name_bytes)
        fail("the name of a call to '{}' has more than {} bytes", printable(call.name),
             Function::max_name_bytes);
      if (call.id.empty()) call.id = fmt::format("call{:05}", names_by_id.size());
      names_by_id[call.id] = call.name;
      latest_ids.push_back(call.id);
      answered = 0;
    }
    if (turn.role == "tool") {
      if (turn.call_id.empty() && answered < latest_ids.size()) turn.call_id = latest_ids[answered];
      if (turn.name.empty() && names_by_id.contains(turn.call_id)) turn.name = names_by_id[turn.call_id];
      ++answered;
    }
    turns.push_back(std::move(turn));
  }
  return turns;
}

Value arguments_of(const Call& call) {
  return parse_object(call.arguments, fmt::format("the arguments of a call to '{}'", printable(call.name)));
}

Value tool_value(const Function& function) {
  return Dict{{"type", "function"},
              {"function", Dict{{"name", verbatim(function.name)},
                                {"description", verbatim(function.description)},
                                {"parameters", schema_of(function)}}}};
}

void write_calls_as_text(Turn& turn, const CallFormat& format) {
  std::vector<WrittenCall> calls;
  for (const Call& call : std::exchange(turn.calls, {}))
    calls.push_back({verbatim(call.name), arguments_of(call)});
  append_paragraph(turn.content, written_calls(calls, format));
}

/// Ids become `functions.NAME:INDEX`.
void name_functions_in_ids(Turns& turns) {
  std::map<std::string, std::string> new_ids;
  size_t count = 0;
  for (Turn& turn : turns) {
    for (Call& call : turn.calls)
      call.id = new_ids[call.id] = fmt::format("functions.{}:{}", call.name, count++);
    if (new_ids.contains(turn.call_id)) turn.call_id = new_ids[turn.call_id];
  }
}

void instruct(Turns& turns, const Text& instruction) {
  if (turns.empty() || (turns.front().role != "system" && turns.front().role != "developer"))
    turns.insert(turns.begin(), {"system"});
  append_paragraph(turns.front().content, instruction);
}

/// Under a schema a reply is a call or JSON. A model that would sooner write prose takes the call, for ever.
void describe_answer(Turns& turns, std::string_view schema) {
  instruct(turns,
           Text("Call functions only while you lack information. Then give your final answer as JSON that "
                "follows this schema, with no other text:\n")
               .append(verbatim(schema)));
}

void describe_functions(Turns& turns, const std::vector<Function>& functions, const CallFormat& format) {
  Text text("You can call these functions:\n");
  for (const Function& function : functions) {
    text.append(jinja::to_json(*tool_value(function).dict()->find("function"))).append("\n");
  }
  text.append("\nWhen you need one, write a call in exactly this form, and wait for its result:\n");
  text.append(written_calls({{Text("function_name"), Dict{{"parameter_name", "value"}}}}, format));
  instruct(turns, text);
}

Turns with_results_as_text(Turns turns) {
  Turns written;
  bool after_result = false;
  for (Turn& turn : turns) {
    const bool continues_results = std::exchange(after_result, turn.role == "tool");
    if (turn.role != "tool") {
      written.push_back(std::move(turn));
      continue;
    }
    if (!continues_results) written.push_back({"user"});
    append_paragraph(written.back().content,
                     Text("<tool_response>\n").append(turn.content).append("\n</tool_response>"));
  }
  return written;
}

/// Gives each call a message of its own, followed by its results.
Turns with_one_call_per_message(Turns turns) {
  Turns spread;
  for (size_t i = 0; i < turns.size();) {
    Turn turn = std::move(turns[i++]);
    if (turn.calls.size() < 2) {
      spread.push_back(std::move(turn));
      continue;
    }
    std::map<std::string, Turns> results;
    for (; i < turns.size() && turns[i].role == "tool"; ++i) results[turns[i].call_id].push_back(turns[i]);
    for (const Call& call : std::exchange(turn.calls, {})) {
      turn.calls = {call};
      spread.push_back(std::exchange(turn, {turn.role}));
      std::ranges::move(std::exchange(results[call.id], {}), std::back_inserter(spread));
    }
    for (auto& [id, unmatched] : results) std::ranges::move(unmatched, std::back_inserter(spread));
  }
  return spread;
}

/// Instructions that the template would reject or drop become the user's words, in the same place.
Turns with_instructions_as_user(Turns turns, bool first_too) {
  Turns kept;
  bool absorbs_next_user = false;
  for (Turn& turn : turns) {
    const bool moves = turn.role == "system" && (first_too || !kept.empty());
    if (moves && !kept.empty() && kept.back().role == "system") {
      append_paragraph(kept.back().content, turn.content);
      continue;
    }
    if (moves) turn.role = "user";
    if (turn.role == "user" && absorbs_next_user) {
      append_paragraph(kept.back().content, turn.content);
    } else {
      kept.push_back(std::move(turn));
    }
    absorbs_next_user = moves;
  }
  return kept;
}

/// Joins neighbours of one role, and lets the assistant close a round of results before the user speaks.
Turns with_alternating_roles(Turns turns) {
  Turns joined;
  for (Turn& turn : turns) {
    Turn* last = joined.empty() ? nullptr : &joined.back();
    if (last && last->role == turn.role && turn.role != "tool" && last->calls.empty()) {
      append_paragraph(last->content, turn.content);
      append_paragraph(last->reasoning, turn.reasoning);
      last->calls = std::move(turn.calls);
      continue;
    }
    if (last && turn.role == "user" && (last->role == "tool" || !last->calls.empty())) {
      joined.push_back({"assistant"});
    }
    joined.push_back(std::move(turn));
  }
  return joined;
}

void start_with_user(Turns& turns) {
  const auto first = std::ranges::find_if(turns, [](const Turn& turn) { return turn.role != "system"; });
  if (first == turns.end() || first->role != "user") turns.insert(first, {"user"});
}

/// Templates build tokens such as <|user|> from roles, so only the usual ones count as markup.
Text role_text(const std::string& role) {
  constexpr std::string_view usual[] = {"system", "developer", "user",        "assistant", "model",
                                        "tool",   "function",  "observation", "ipython"};
  return std::ranges::count(usual, role) > 0 ? Text(role) : verbatim(role);
}

/// `parts` are the client's, if it gave any.
Value content_value(const Turn& turn, const Value* parts, const Quirks& quirks) {
  const bool keeps_parts =
      parts && parts->list() && turn.content.bytes() == turn.given->content &&
      std::ranges::count(quirks.roles_with_parts, turn.role == "developer" ? "system" : turn.role) > 0;
  const bool has_reasoning_part = quirks.reasoning_as_part && !turn.reasoning.empty();
  if (turn.content.empty() && !has_reasoning_part && !(keeps_parts && parts->truthy())) {
    if (quirks.empty_content_as_none && !turn.calls.empty()) return jinja::None{};
    if (quirks.fills_empty_messages && turn.calls.empty() && turn.role != "system") {
      return content_value({turn.role, Text(filler)}, nullptr, quirks);
    }
  }
  const std::vector<Text> texts =
      quirks.images_as_parts ? split_at_marks(turn.content, quirks.image_mark) : std::vector{turn.content};
  if (!keeps_parts && !has_reasoning_part && !quirks.content_as_parts && texts.size() == 1)
    return turn.content;

  std::vector<Value> all;
  if (has_reasoning_part) all.emplace_back(Dict{{"type", "thinking"}, {"thinking", turn.reasoning}});
  if (keeps_parts) {
    std::ranges::copy(parts->list()->items, std::back_inserter(all));
  } else {
    for (const Text& text : texts) {
      if (&text != texts.data()) all.emplace_back(Dict{{"type", "image"}});
      if (!text.empty() || texts.size() == 1) all.emplace_back(Dict{{"type", "text"}, {"text", text}});
    }
  }
  return all;
}

Value message_value(Turn turn, const Quirks& quirks) {
  const auto id_text = [&](const std::string& id) {
    return verbatim(quirks.nine_character_ids ? nine_character_id(id) : id);
  };
  if (quirks.content_of_calls_as_reasoning && !turn.calls.empty() && !turn.reasoning.empty()) {
    append_paragraph(turn.reasoning, std::exchange(turn.content, {}));
  }
  const bool has_fields = turn.given && !quirks.without_template_fields;
  const Value fields =
      parse_object(has_fields ? turn.given->template_fields : "", "a message's template fields");
  Dict message{{"role", role_text(turn.role)},
               {"content", content_value(turn, fields.as_dict().find("content"), quirks)}};
  for (const auto& [key, value] : fields.as_dict()) {
    if (!message.find_key(key)) message.set(key, value);
  }
  if (!turn.reasoning.empty() || (quirks.always_has_reasoning && turn.role == "assistant")) {
    for (const char* key : {"reasoning_content", "thinking"}) message.set(key, turn.reasoning);
    if (!quirks.reasoning_key.empty()) message.set(Text(quirks.reasoning_key), turn.reasoning);
  }
  std::vector<Value> calls;
  for (const Call& call : turn.calls) {
    Value arguments = arguments_of(call);
    if (quirks.arguments_as_string) arguments = jinja::to_json(arguments);
    calls.emplace_back(Dict{{"id", id_text(call.id)},
                            {"type", "function"},
                            {"function", Dict{{"name", verbatim(call.name)}, {"arguments", arguments}}}});
  }
  if (!calls.empty()) message.set("tool_calls", std::move(calls));
  if (turn.role == "tool") message.set("tool_call_id", id_text(turn.call_id));
  if (!turn.name.empty()) message.set("name", verbatim(turn.name));
  return message;
}

}  // namespace

Value schema_of(const Function& function) {
  const std::string_view schema = function.parameters;
  return parse_object(schema.empty() ? R"({"type": "object", "properties": {}})" : schema,
                      fmt::format("the parameters of '{}'", printable(function.name)));
}

Dict conversation_variables(const Request& request, const Quirks& quirks, const CallFormat& calls) {
  Turns turns = linked_turns(request.messages, quirks.image_mark);
  if (quirks.ids_name_functions) name_functions_in_ids(turns);
  for (Turn& turn : turns) {
    if (quirks.developer_as_system && turn.role == "developer") turn.role = "system";
    if (quirks.calls_as_text) write_calls_as_text(turn, calls);
  }
  if (!request.functions.empty()) {
    if (quirks.functions_as_text) describe_functions(turns, request.functions, calls);
    if (!request.content_schema.empty()) describe_answer(turns, request.content_schema);
  }
  if (quirks.results_as_text) turns = with_results_as_text(std::move(turns));
  if (quirks.system_as_user || quirks.later_system_as_user) {
    turns = with_instructions_as_user(std::move(turns), quirks.system_as_user);
  }
  if (quirks.roles_alternate) turns = with_alternating_roles(std::move(turns));
  if (quirks.starts_with_user) start_with_user(turns);
  if (quirks.one_call_per_message) turns = with_one_call_per_message(std::move(turns));

  std::vector<Value> messages;
  messages.reserve(turns.size());
  for (Turn& turn : turns) messages.push_back(message_value(std::move(turn), quirks));
  Dict variables{{"messages", std::move(messages)}};
  jinja::List tools;
  if (!quirks.functions_as_text) {
    for (const Function& function : request.functions) tools.push_back(tool_value(function));
  }
  if (quirks.functions_and_datetime) {
    variables.set("functions", jinja::to_json(tools));
    // With no time of day, so that a conversation keeps its prefix.
    variables.set("datetime", jinja::Template("{{ strftime_now('%b %d %Y') }}").render({}));
  }
  if (!tools.items.empty()) {
    variables.set("tools", std::move(tools));
  } else if (!quirks.tools_left_undefined) {
    variables.set("tools", jinja::None{});
  }
  return variables;
}

Text without_fillers(const Text& prompt) {
  Text kept;
  size_t done = 0;
  for (size_t at = prompt.bytes().find(filler); at != std::string_view::npos;
       at = prompt.bytes().find(filler, at + 1)) {
    if (!prompt.slice(at, at + filler.size()).verbatim().empty()) continue;
    kept.append(prompt, done, at);
    done = at + filler.size();
  }
  return kept.append(prompt, done, prompt.size());
}

std::string nine_character_id(std::string_view id) {
  constexpr std::string_view alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  if (id.size() == 9 && id.find_first_not_of(alphabet) == id.npos) return std::string(id);
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a.
  for (const unsigned char byte : id) hash = (hash ^ byte) * 0x100000001B3;
  std::string spelled;
  for (; spelled.size() < 9; hash /= alphabet.size()) spelled += alphabet[hash % alphabet.size()];
  return spelled;
}

Value parse_object(std::string_view json, std::string_view subject) {
  try {
    Value object = jinja::parse_json(json.empty() ? "{}" : json, jinja::Origin::verbatim);
    if (!object.dict()) fail("expected a JSON object, found {}", object.description());
    return object;
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace norma::chat
