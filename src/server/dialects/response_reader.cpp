// Reads a request to OpenAI's Responses.

#include <algorithm>
#include <deque>
#include <set>

#include "server/dialects/responses.h"
#include "server/dialects/vendor_tools.h"

namespace norma::server::openai {
namespace {

/// The arguments of the function that stands for the call's tool.
std::string arguments_of_item(const std::string& type, const Field& call) {
  if (type == "custom_tool_call") return Json(Object{{"input", call["input"].string()}}).text();
  if (type == "apply_patch_call") return Json(completed(call["operation"], {{"diff", ""}})).text();
  if (type == "shell_call" || type == "local_shell_call")
    return Json(without(call["action"], {"type"})).text();
  return read_arguments(call["arguments"]);
}

std::string shell_output(const Field& results) {
  std::string text;
  for (const Field& result : results.elements()) {
    const Field outcome = result["outcome"];
    for (const char* stream : {"stdout", "stderr"}) {
      text += result[stream].string("");
      if (!text.empty() && !text.ends_with('\n')) text += '\n';
    }
    text += outcome["type"].one_of({"exit", "timeout"}) == 0
                ? fmt::format("(exit code {})\n", outcome["exit_code"].integer(INT64_MIN, INT64_MAX))
                : "(timed out)\n";
  }
  return text;
}

std::string reasoning_of_item(const Field& item) {
  for (std::string text : {read_text(item["content"]), unpacked_reasoning(item["encrypted_content"])}) {
    if (!text.empty()) return text;
  }
  return read_text(item["summary"]);
}

/// Parts of the types that a stored message has.
Array listed_content(const Field& message) {
  const bool is_output = message["role"].string() == "assistant";
  const Object usual =
      is_output ? Object{{"type", "output_text"}, {"annotations", Array{}}} : Object{{"type", "input_text"}};
  const Field content = message["content"];
  if (!content.is_array()) return {usual + Object{{"text", content.string("")}}};
  Array parts;
  for (const Field& part : content.elements()) {
    const Json untyped = without(part, {"type"});
    parts.push_back(part["text"] ? completed(Field(untyped), usual) : part.json());
  }
  return parts;
}

/// A namespace has several, and a tool that is left out has none.
std::vector<Tool> tools_defined_by(const Field& definition, Notices& notices) {
  const bool is_space = definition["type"].string() == "namespace";
  const std::vector<Field> members = is_space ? definition["tools"].elements() : std::vector{definition};
  const std::string space = is_space ? definition["name"].string() : "";
  const std::string about = is_space ? definition["description"].string("") : "";
  // It is copied into each member.
  if (space.size() > chat::Function::max_name_bytes)
    definition["name"].refuse(fmt::format("it may have at most {} bytes", chat::Function::max_name_bytes));

  std::vector<Tool> tools;
  for (const Field& member : members) {
    std::optional<Tool> tool = openai_tool(member, notices);
    if (!tool) continue;
    tool->space = space;
    tool->function.name = flattened_name(space, tool->name);
    if (tools.empty() && !about.empty()) describe(*tool, fmt::format("About {}: {}", space, about));
    tools.push_back(*std::move(tool));
  }
  return tools;
}

class ResponseReader {
 public:
  explicit ResponseReader(Exchange& exchange)
      : exchange_(exchange), body_(exchange.body), format_(body_["text"]["format"]) {}

  ResponseRequest read() && {
    refuse_what_is_not_served();
    completion_ = read_request(exchange_, body_);
    completion_.input_field = "input";
    read_effort(body_["reasoning"]["effort"], completion_);
    for (const Field& definition : body_["tools"].elements()) {
      std::vector<Tool> defined = tools_defined_by(definition, completion_.notices);
      if (!defined.empty()) request_.offered_tools.push_back(definition.json());
      for (Tool& tool : defined) tools_.add(std::move(tool), definition);
    }
    // Unless the client can find deferred tools, nothing can.
    if (!tools_.has("tool_search")) tools_.load_all();

    read_conversation();
    tools_.offer(body_["tool_choice"], completion_.chat);
    read_output_format(format_, completion_);
    read_style(format_, body_["text"]["verbosity"], completion_);
    read_chat_options(body_, completion_);
    read_reasoning(body_["reasoning"]);
    read_switches();
    check_what_is_echoed();
    return std::move(request_);
  }

 private:
  void refuse_what_is_not_served() const {
    for (const char* key : {"conversation", "prompt", "background_options", "context_management",
                            "moderation", "personality", "image", "storage_routing"}) {
      body_[key].unsupported();
    }
    body_["background"].unsupported(false);
    body_["access_programs"]["cyber"].unsupported("standard");
    body_["reasoning"]["mode"].unsupported("standard");
    body_["reasoning"]["experimental"].unsupported();
  }

  void check_what_is_echoed() const {
    for (const char* key : {"prompt_cache_key", "safety_identifier", "user"}) body_[key].string("");
    body_["metadata"].members();
  }

  /// Takes tools that the conversation brings. Returns what the model is told of that.
  std::string load_tools(std::span<const Field> definitions) {
    std::string report;
    for (const Field& definition : definitions) {
      for (Tool& tool : tools_defined_by(definition, completion_.notices)) {
        tool.is_deferred = false;
        report += (report.empty() ? "" : "\n") + tool_reference_text(tool.function.name);
        tools_.put(std::move(tool), definition);
      }
    }
    return report;
  }

  void read_conversation() {
    if (!body_["instructions"].string("").empty())
      messages_.push_back({"system", body_["instructions"].string()});
    const Field previous = body_["previous_response_id"];
    if (!previous.string("").empty()) {
      for (const Side side : {Side::input, Side::output}) {
        for (const Field& item : stored_items(previous.string(), side, previous)) read_item(item);
      }
    }
    const Field input = body_["input"];
    if (input.is_string()) {
      read_item(Field(documents_.emplace_back(Object{{"role", "user"}, {"content", input.json()}}), "input"));
    } else {
      for (const Field& item : previous ? input.elements() : input.some_elements()) read_item(resolved(item));
    }
    if (messages_.empty()) input.refuse("it should hold a message");
  }

  const std::vector<Field>& stored_items(const std::string& id, Side side, const Field& source) {
    const auto [found, is_new] = stored_items_.try_emplace({id, side});
    if (is_new) {
      const auto entry = stored_response(exchange_, id, source.place());
      const Json& document =
          documents_.emplace_back(Json::parse(side == Side::input ? entry->input : entry->response));
      const Field whole(document, source.place());
      found->second = (side == Side::input ? whole : whole["output"]).elements();
    }
    return found->second;
  }

  /// The item, or the stored one that it refers to.
  Field resolved(const Field& item) {
    if (item["type"].string(item["id"] && !item["role"] ? "item_reference" : "") != "item_reference")
      return item;
    const std::string& id = item["id"].string();
    // With each item used once, a short request cannot make a prompt larger than the store.
    if (!referred_.insert(id).second) item["id"].refuse("an earlier item refers to it too");
    const std::optional<ItemPlace> place = ItemPlace::of(id);
    if (place) {
      const std::vector<Field>& items = stored_items(place->response, place->side, item["id"]);
      if (place->index < items.size() && items[place->index]["id"].string() == id) return items[place->index];
    }
    item["id"].refuse("no stored item has that id");
  }

  void read_item(const Field& item) {
    if (item["type"]) {
      item["type"].one_of({"message", "reasoning", "function_call", "function_call_output",
                           "custom_tool_call", "custom_tool_call_output", "shell_call", "shell_call_output",
                           "local_shell_call", "local_shell_call_output", "apply_patch_call",
                           "apply_patch_call_output", "tool_search_call", "tool_search_output",
                           "additional_tools", "configuration_update", "current_time_reminder",
                           "item_reference", "web_search_call"});
    }
    const std::string type = item["type"].string("message");
    const bool is_hosted = type == "web_search_call" || (type.starts_with("tool_search") &&
                                                         item["execution"].string("client") != "client");
    if (is_hosted || type == "additional_tools") {
      load_tools(item["tools"].elements());
    } else if (type == "message") {
      read_message(item);
    } else if (type == "reasoning") {
      assistant(!has_spoken_).reasoning += reasoning_of_item(item);
    } else if (type == "configuration_update") {
      read_update(item);
    } else if (type == "current_time_reminder") {
      messages_.push_back({"developer", "The time is now " + item["current_time"].string() + "."});
    } else if (type.ends_with("_call")) {
      read_call(type, item);
    } else {
      read_result(type, item);
    }
    request_.items.emplace_back(listed(type, item));
  }

  /// Reasoning, text and calls are separate items, but one message to a template.
  chat::Message& assistant(bool may_join) {
    if (messages_.empty() || messages_.back().role != "assistant" || !may_join) {
      messages_.push_back({"assistant", ""});
      has_spoken_ = false;
    }
    return messages_.back();
  }

  void read_message(const Field& item) {
    const bool is_reply = item["role"].one_of({"assistant", "user", "system", "developer"}) == 0;
    chat::Message& message =
        is_reply ? assistant(!has_spoken_) : messages_.emplace_back(item["role"].string());
    read_content(item["content"], message);
    const Json own = without(item, {"type", "id", "status"});
    message.template_fields = read_template_fields(Field(own));
    has_spoken_ = true;
  }

  void read_call(const std::string& type, const Field& call) {
    const bool is_named = type == "function_call" || type == "custom_tool_call";
    const std::string name = is_named ? flattened_name(call["namespace"].string(""), call["name"].string())
                                      : type.substr(0, type.rfind('_'));
    assistant(true).calls.push_back({call["call_id"].string(""), name, arguments_of_item(type, call)});
  }

  void read_result(const std::string& type, const Field& result) {
    chat::Message message{.role = "tool", .content = "", .call_id = result["call_id"].string("")};
    if (result["name"])
      message.name = flattened_name(result["namespace"].string(""), result["name"].string());
    if (type == "local_shell_call_output")
      message.call_id = result["call_id"].otherwise(result["id"]).string();
    if (type == "tool_search_output") {
      message.content = load_tools(result["tools"].elements());
    } else if (type == "shell_call_output") {
      message.content = shell_output(result["output"]);
    } else {
      read_content(result["output"], message);
    }
    if (type == "apply_patch_call_output") {
      const bool has_failed = result["status"].one_of({"completed", "failed"}) == 1;
      message.content.insert(0, has_failed ? "Error: " : message.content.empty() ? "Done." : "");
    }
    Object own = without(result, {"type", "id", "status", "call_id", "name", "namespace", "output", "content",
                                  "tools", "execution"});
    if (type == "function_call_output" || type == "custom_tool_call_output")
      own.emplace_back("content", result["output"].json());
    message.template_fields = read_template_fields(Field(Json(std::move(own))));
    messages_.push_back(std::move(message));
  }

  void read_update(const Field& update) {
    update["reasoning"]["experimental"].unsupported();
    read_effort(update["reasoning"]["effort"], completion_);
    if (update["text"]["format"]) format_ = update["text"]["format"];
    const Field change = update["tools"];
    if (change["replace"]) tools_.unload_all();
    for (const Field& reference : change["remove"].elements()) tools_.unload(reference);
    for (const Field& entry : change["replace"].otherwise(change["add"]).elements()) {
      if (entry["reference"]) {
        tools_.load(entry["reference"]);
      } else {
        load_tools(std::array{entry["definition"]});
      }
    }
  }

  /// With the members that a stored item must have.
  Object listed(const std::string& type, const Field& item) const {
    const ItemPlace place{request_.id, Side::input, request_.items.size()};
    Object usual = {{"id", place.id(type == "message" ? "msg" : "item")}, {"type", type}};
    if (type == "message" || type.ends_with("_call") || type.ends_with("_output"))
      usual.emplace_back("status", "completed");
    if (type == "reasoning") usual.emplace_back("summary", Array{});
    if (type.starts_with("tool_search")) usual.emplace_back("execution", "client");
    if (item["id"]) item["id"].string();
    if (type != "message") return completed(item, usual);
    const Json rest = without(item, {"content"});
    return completed(Field(rest), usual) + Object{{"content", listed_content(item)}};
  }

  void read_reasoning(const Field& reasoning) {
    const Field summary = reasoning["summary"].otherwise(reasoning["generate_summary"]);
    request_.summarizes_reasoning = summary && summary.one_of({"none", "auto", "concise", "detailed"}) > 0;
    const Field context = reasoning["context"];
    if (context && context.one_of({"auto", "current_turn", "all_turns"}) > 0)
      keep_reasoning(context.string() == "all_turns" ? std::nullopt : std::optional(0), completion_.chat);
  }

  void read_switches() {
    request_.is_stored = body_["store"].boolean(true);
    if (body_["truncation"])
      completion_.generation.truncate = body_["truncation"].one_of({"disabled", "auto"}) == 1;
    if (body_["prompt_cache_options"]["prewarm"].boolean(false)) completion_.generation.max_tokens = 0;

    const std::vector<std::string> included = body_["include"].strings();
    request_.packs_reasoning = std::ranges::count(included, "reasoning.encrypted_content") > 0;
    int top = 0;
    body_["top_logprobs"].read(top, 0, GenerateOptions::max_top_logprobs);
    if (top > 0 || std::ranges::count(included, "message.output_text.logprobs") > 0)
      completion_.generation.logprobs = top;

    // It counts the calls to tools that OpenAI defines.
    const Field most_calls = body_["max_tool_calls"];
    if (most_calls) most_calls.integer(0, INT64_MAX);
    if (most_calls && (tools_.has("shell") || tools_.has("local_shell") || tools_.has("apply_patch"))) {
      most_calls.unsupported(1);
      completion_.chat.parallel_calls = false;
    }
  }

  Exchange& exchange_;
  const Field& body_;
  Field format_;
  ResponseRequest request_;
  CompletionRequest& completion_ = request_.completion;
  Toolbox& tools_ = request_.tools;
  std::vector<chat::Message>& messages_ = completion_.chat.messages;

  bool has_spoken_ = false;     ///< Whether the last message has had its text.
  std::deque<Json> documents_;  ///< What fields refer to, beside the body.
  std::map<std::pair<std::string, Side>, std::vector<Field>> stored_items_;
  std::set<std::string> referred_;
};

}  // namespace

ResponseRequest read_response_request(Exchange& exchange) { return ResponseReader(exchange).read(); }

}  // namespace norma::server::openai
