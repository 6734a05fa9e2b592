#include <algorithm>

#include "api/json/images.h"
#include "server/dialects/anthropic.h"
#include "server/dialects/vendor_tools.h"

namespace norma::server::anthropic {
namespace {

void append_line(std::optional<std::string>& text, const std::string& line) {
  text ? text->append("\n").append(line) : text.emplace(line);
}

/// A block as a part of a message, for a template that reads parts.
Object part_of(const Field& block, const std::string& words) {
  return Object{{"type", "text"}, {"text", words}} + without(block, {"type", "text", "source", "content"});
}

std::string template_fields_of(Object members, Array parts) {
  if (!parts.empty()) members.emplace_back("content", std::move(parts));
  return members.empty() ? "" : Json(std::move(members)).text();
}

chat::Message read_system(const Field& system) {
  if (!system.is_array()) return {"system", system.string("")};
  std::optional<std::string> joined;
  Array parts;
  for (const Field& block : system.elements()) {
    block["type"].one_of({"text"});
    const std::string& text = block["text"].string();
    // This block differs in every request, and would leave no prefix to reuse.
    if (text.starts_with("x-anthropic-billing-header:")) continue;
    append_line(joined, text);
    parts.emplace_back(part_of(block, text));
  }
  return {.role = "system",
          .content = joined.value_or(""),
          .template_fields = template_fields_of({}, std::move(parts))};
}

/// A document or a search result, between tags that show the model where it ends.
std::string quoted_source(const Field& block) {
  block["citations"]["enabled"].unsupported(false);
  const std::string& type = block["type"].string();
  const Field source = block["source"];
  const bool is_plain = type == "document" && source["type"].one_of({"text", "content"}) == 0;
  std::string text = fmt::format("<{}>\n", type);
  for (const char* key : {"title", "context", "source"}) {
    if (block[key].is_string()) text += fmt::format("{}: {}\n", key, block[key].string());
  }
  text += is_plain ? source["data"].string() : read_text((type == "document" ? source : block)["content"]);
  return fmt::format("{}\n</{}>", text, type);
}

class MessagesReader {
 public:
  explicit MessagesReader(const Exchange& exchange)
      : body_(exchange.body), request_(read_request(exchange, body_)) {}

  CompletionRequest read() && {
    for (const char* key : {"mcp_servers", "container", "compaction", "thread", "server_timeout_minutes"})
      body_[key].unsupported();
    body_["resumption"]["type"].unsupported("disabled");
    const Field output = body_["output_config"];
    output["task_budget"].unsupported();

    request_.input_field = "messages";
    read_effort(output["effort"], request_);
    read_tools();
    read_turns();
    read_choice(body_["tool_choice"]);
    read_output_format(output["format"].otherwise(body_["output_format"]), request_);
    read_thinking(body_["thinking"]);
    for (const Field& edit : body_["context_management"]["edits"].elements()) read_edit(edit);
    read_chat_options(body_, request_);
    return std::move(request_);
  }

 private:
  void read_tools() {
    bool searches_on_server = false;
    bool has_loaded_tool = false;
    for (const Field& definition : body_["tools"].elements()) {
      searches_on_server |= definition["type"].string("").starts_with("tool_search_tool");
      std::optional<Tool> tool = anthropic_tool(definition, request_.notices);
      if (!tool) continue;
      has_loaded_tool |= !tool->is_deferred;
      tools_.add(*std::move(tool), definition);
    }
    // Unless the client can find deferred tools, nothing can.
    if (searches_on_server || !has_loaded_tool) tools_.load_all();
  }

  void read_turns() {
    if (chat::Message system = read_system(body_["system"]); !system.content.empty())
      request_.chat.messages.push_back(std::move(system));
    const std::vector<Field> turns = body_["messages"].some_elements();
    const auto last_of_user = std::find_if(turns.rbegin(), turns.rend(),
                                           [](const Field& turn) { return turn["role"].string() == "user"; });
    for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
      const Field expiry = (*turn)["clear_at"];
      const bool expires = expiry && expiry.one_of({"never", "next_user_message"}) == 1;
      read_turn(*turn, expires && turn < last_of_user.base());
    }
    if (request_.chat.messages.empty()) body_["messages"].refuse("it should hold a message");
  }

  /// Each result becomes a message of its own, before the rest of the turn.
  void read_turn(const Field& turn, bool has_expired) {
    turn["role"].one_of({"user", "assistant", "system"});
    read_effort(turn["output_config"]["effort"], request_);
    std::vector<chat::Message>& messages = request_.chat.messages;
    chat::Message message{turn["role"].string(), ""};
    const Field content = turn["content"];
    const bool is_plain = !content.is_array() && (content || message.role != "system");
    if (is_plain) message.content = content.string();

    Array parts;
    const size_t before = messages.size();
    for (const Field& block : content.is_array() ? content.elements() : std::vector<Field>{}) {
      block["type"].one_of({"text", "image", "document", "search_result", "thinking", "redacted_thinking",
                            "tool_use", "tool_result", "tool_addition", "tool_removal", "compaction"});
      const std::string& type = block["type"].string();
      if (type == "thinking") {
        message.reasoning += block["thinking"].string() + unpacked_reasoning(block["signature"]);
      } else if (type == "tool_use") {
        message.calls.push_back(
            {block["id"].string(), block["name"].string(), read_arguments(block["input"])});
      } else if (type == "tool_result") {
        messages.push_back(read_result(block));
      } else if (type == "tool_addition" || type == "tool_removal") {
        change_tools(block);
      } else if (type != "redacted_thinking") {
        add_block(block, message, parts);
      }
    }
    const bool has_content = is_plain || !parts.empty() || !message.images.empty();
    message.template_fields =
        template_fields_of(without(turn, {"role", "content", "clear_at", "output_config"}), std::move(parts));
    const bool has_words = has_content || (messages.size() == before && message.role != "system");
    if (has_words && !has_expired) messages.push_back(std::move(message));
  }

  void add_block(const Field& block, chat::Message& message, Array& parts) {
    if (is_image_part(block))
      return message.images.push_back({read_image_part(block), message.content.size()});
    const std::string words = text_of(block);
    append_text(message, words);
    parts.emplace_back(part_of(block, words));
  }

  std::string text_of(const Field& block) {
    const std::string& type = block["type"].string();
    if (type == "text") return block["text"].string();
    if (type == "compaction") {
      for (const Field& change : block["tool_changes"].elements()) change_tools(change);
      return block["content"].string();
    }
    if (type != "tool_reference") return quoted_source(block);
    // Clients send references to tools that have since gone.
    tools_.load(block["tool_name"].string());
    return tool_reference_text(block["tool_name"].string());
  }

  chat::Message read_result(const Field& result) {
    const Field content = result["content"];
    chat::Message message{.role = "tool", .content = "", .call_id = result["tool_use_id"].string()};
    if (!content.is_array()) message.content = content.string("");
    Array parts;
    for (const Field& block : content.is_array() ? content.elements() : std::vector<Field>{}) {
      block["type"].one_of({"text", "image", "document", "search_result", "tool_reference"});
      add_block(block, message, parts);
    }
    constexpr std::string_view result_prefixes[] = {"", "Error: ", "Still running: "};
    const size_t state = result["status"] ? result["status"].one_of({"completed", "failed", "running"})
                                          : size_t{result["is_error"].boolean(false)};
    if (state != 0 && !parts.empty())
      parts.insert(parts.begin(), Object{{"type", "text"}, {"text", std::string(result_prefixes[state])}});
    message.content.insert(0, result_prefixes[state]);
    for (chat::Attachment& image : message.images) image.offset += result_prefixes[state].size();
    message.template_fields =
        template_fields_of(without(result, {"type", "tool_use_id", "content"}), std::move(parts));
    return message;
  }

  void change_tools(const Field& change) {
    const Field tool = change["tool"];
    if (tool["type"].one_of({"tool_reference", "tool_definition"}) == 0)
      return change["type"].string() == "tool_addition" ? tools_.load(tool) : tools_.unload(tool);
    if (std::optional<Tool> added = anthropic_tool(tool["definition"], request_.notices))
      tools_.put(*std::move(added), tool);
  }

  void read_choice(const Field& choice) {
    chat::Request& chat = request_.chat;
    if (choice) choice["type"].one_of({"auto", "none", "any", "tool"});
    const std::string type = choice["type"].string("auto");
    const Json unsaid;
    tools_.offer(type == "tool" ? choice : Field(unsaid), chat);
    if (choice) chat.parallel_calls = !choice["disable_parallel_tool_use"].boolean(false);
    if (type == "none") chat.choice = chat::Choice::none;
    if (type == "any") chat.choice = chat::Choice::required;
    if (type == "any" && chat.functions.empty()) choice.refuse("there are no tools");
  }

  void read_thinking(const Field& thinking) {
    if (!thinking) return;
    // "between_tools" is Anthropic's name for no thinking, but for notes on progress.
    request_.chat.thinking =
        thinking["type"].one_of({"disabled", "between_tools", "enabled", "adaptive"}) >= 2;
    if (const Field budget = thinking["budget_tokens"])
      budget.read(request_.generation.reasoning_budget.emplace(), 0);
    if (thinking["display"]) thinking["display"].one_of({"summarized", "omitted", "updates", "titles"});
  }

  void read_edit(const Field& edit) {
    edit["type"].one_of({"clear_thinking_20251015"});
    const Field keep = edit["keep"];
    if (keep.is_string() ? keep.one_of({"all"}) == 0
                         : keep && keep["type"].one_of({"all", "thinking_turns"}) == 0)
      return keep_reasoning(std::nullopt, request_.chat);
    int turns = 1;
    keep["value"].read(turns, 1);
    const bool is_in_turn = request_.chat.messages.back().role != "user";
    keep_reasoning(turns - (is_in_turn ? 1 : 0), request_.chat);
  }

  const Field& body_;
  CompletionRequest request_;
  Toolbox tools_;
};

}  // namespace

CompletionRequest messages_request(const Exchange& exchange) { return MessagesReader(exchange).read(); }

}  // namespace norma::server::anthropic
