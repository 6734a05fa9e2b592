#include "server/dialects/vendor_tools.h"

#include <algorithm>

namespace norma::server {
namespace {

struct Definition {
  std::string_view type;
  std::string_view description;
  std::string_view parameters;
};

/// The arguments are the `action` or the `operation` of the tool's item.
constexpr Definition open_ai_tools[] = {
    {"shell", "Runs commands in the user's shell, one after another, and gives their output.",
     R"({"type": "object", "properties": {
          "commands": {"type": "array", "items": {"type": "string"}, "minItems": 1},
          "timeout_ms": {"type": "integer"},
          "max_output_length": {"type": "integer", "description": "In characters"}},
        "required": ["commands"], "additionalProperties": false})"},
    {"local_shell", "Runs a program on the user's machine, and gives its output.",
     R"({"type": "object", "properties": {
          "command": {"type": "array", "items": {"type": "string"}, "minItems": 1,
                      "description": "The program, and then each argument"},
          "working_directory": {"type": "string"},
          "env": {"type": "object", "additionalProperties": {"type": "string"}},
          "timeout_ms": {"type": "integer"}},
        "required": ["command"], "additionalProperties": false})"},
    {"apply_patch",
     "Creates, updates or deletes one file. To create it, start every line of the diff with '+'. To update "
     "it, "
     "start each hunk with a line '@@', and each of its lines with ' ' to keep it, '-' to remove it or '+' "
     "to "
     "add it. Keep three lines around each change, and give no line numbers.",
     R"({"type": "object", "properties": {
          "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
          "path": {"type": "string"},
          "diff": {"type": "string", "description": "Empty to delete the file"}},
        "required": ["type", "path", "diff"], "additionalProperties": false})"},
    {"tool_search", "Finds more tools, and makes them available.",
     R"({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]})"},
};

/// A type is one of these and a date.
constexpr Definition anthropic_tools[] = {
    {"bash", "Runs a command in a Bash session that keeps its state between calls.",
     R"({"type": "object", "properties": {
          "command": {"type": "string"},
          "restart": {"type": "boolean", "description": "Starts a new session, in place of a command"}},
        "additionalProperties": false})"},
    {"text_editor",
     "Reads and edits files. 'view' shows a file or lists a directory. 'create' writes file_text to a file. "
     "'str_replace' replaces old_str, which must occur exactly once, with new_str. 'insert' adds insert_text "
     "after the line insert_line.",
     R"({"type": "object", "properties": {
          "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
          "path": {"type": "string"},
          "view_range": {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2,
                         "description": "The first and last lines, from 1"},
          "file_text": {"type": "string"},
          "old_str": {"type": "string"},
          "new_str": {"type": "string"},
          "insert_line": {"type": "integer"},
          "insert_text": {"type": "string"}},
        "required": ["command", "path"], "additionalProperties": false})"},
    {"memory",
     "Keeps notes between conversations, as files under /memories. Look there before you start a task. "
     "'view' "
     "shows the file or directory at path. 'create' writes file_text to it. 'str_replace' replaces old_str "
     "with new_str. 'insert' adds insert_text after the line insert_line. 'delete' removes it. 'rename' "
     "moves "
     "old_path to new_path.",
     R"({"type": "object", "properties": {
          "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},
          "path": {"type": "string"},
          "view_range": {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2},
          "file_text": {"type": "string"},
          "old_str": {"type": "string"},
          "new_str": {"type": "string"},
          "insert_line": {"type": "integer"},
          "insert_text": {"type": "string"},
          "old_path": {"type": "string"},
          "new_path": {"type": "string"}},
        "required": ["command"], "additionalProperties": false})"},
    {"wait", "Waits for the result of a call that is still running. Use it when you have nothing else to do.",
     R"({"type": "object", "properties": {"timeout_seconds": {"type": "integer"}}, "additionalProperties": false})"},
};

constexpr std::string_view needs_images = "norma has no definition of the tools for a screen or a video";
constexpr std::string_view unknown_tool = "norma knows no such tool";

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

Tool defined_tool(std::span<const Definition> definitions, std::string_view type, const Field& tool) {
  const auto found = std::ranges::find(definitions, type, &Definition::type);
  if (found == definitions.end()) tool["type"].refuse(unknown_tool);
  const std::string name = tool["name"].string(type);
  return {.type = std::string(type),
          .name = name,
          .function = chat::Function{name, std::string(found->description), std::string(found->parameters)},
          .is_deferred = tool["defer_loading"].boolean(false)};
}

/// Any other caller is code that the vendor's servers run.
bool model_may_call(const Field& tool) {
  return !tool["allowed_callers"] || std::ranges::count(tool["allowed_callers"].strings(), "direct") > 0;
}

std::string notice_of_hosted(std::string_view type) {
  return fmt::format("the tool '{}' is left out, as only its vendor's servers run it", type);
}

/// "bash" for "bash_20250124", and nothing if there is no date.
std::string_view without_date(std::string_view type) {
  constexpr size_t digit_count = 8;
  const size_t last = type.find_last_not_of("0123456789");
  return last != type.npos && type[last] == '_' && type.size() == last + 1 + digit_count
             ? type.substr(0, last)
             : "";
}

}  // namespace

bool is_hosted_by_openai(std::string_view type) {
  return is_among(type, {"web_search", "web_search_2025_08_26", "web_search_preview",
                         "web_search_preview_2025_03_11", "file_search", "mcp", "code_interpreter",
                         "image_generation", "programmatic_tool_calling", "clock", "tool_search"});
}

std::optional<Tool> openai_tool(const Field& tool, Notices& notices) {
  const std::string& type = tool["type"].string();
  if (is_among(type, {"computer", "computer_use_preview", "video_read"})) tool["type"].refuse(needs_images);
  const bool is_hosted = type == "shell"         ? tool["environment"]["type"].string("local") != "local"
                         : type == "tool_search" ? tool["execution"].string("server") != "client"
                                                 : is_hosted_by_openai(type);
  if (is_hosted) notices.insert(notice_of_hosted(type));
  if (is_hosted || !model_may_call(tool)) return std::nullopt;

  Tool offered = type == "function" ? function_tool(tool)
                 : type == "custom" ? custom_tool(tool, notices)
                                    : defined_tool(open_ai_tools, type, tool);
  if (type == "tool_search") {
    offered.function.description = tool["description"].string(offered.function.description);
    if (tool["parameters"]) offered.function.parameters = tool["parameters"].object_text();
  }
  if (const Field schema = tool["output_schema"]) describe(offered, "It returns: " + schema.object_text());
  for (const Field& skill : tool["environment"]["skills"].elements()) {
    describe(offered, fmt::format("The skill '{}' has its instructions in {}: {}", skill["name"].string(),
                                  skill["path"].string(), skill["description"].string("")));
  }
  return offered;
}

std::optional<Tool> anthropic_tool(const Field& tool, Notices& notices) {
  const std::string type = tool["type"].string("custom");
  const std::string_view family = without_date(type);
  if (is_among(family, {"computer", "computer_toolset", "browser_toolset"}))
    tool["type"].refuse(needs_images);
  const bool is_hosted =
      is_among(family, {"web_search", "web_fetch", "code_execution", "advisor"}) ||
      is_among(family.empty() ? type : family, {"tool_search_tool_bm25", "tool_search_tool_regex"});
  if (is_hosted) notices.insert(notice_of_hosted(type));
  if (is_hosted || !model_may_call(tool)) return std::nullopt;

  Tool offered =
      type == "custom" ? function_tool(tool, "input_schema") : defined_tool(anthropic_tools, family, tool);
  if (family == "text_editor" && offered.name == "str_replace_editor") {
    // The older versions, which have this name, insert new_str.
    describe(offered, "Give the text to insert as new_str.");
  }
  if (const Field most = tool["max_characters"])
    describe(offered, fmt::format("A view shows at most {} characters.", most.integer(1, INT64_MAX)));
  if (const Field most = tool["max_wait_seconds"])
    describe(offered, fmt::format("A wait lasts at most {} seconds.", most.integer(0, INT64_MAX)));
  for (const Field& example : tool["input_examples"].elements())
    describe(offered, "An example of its input: " + example.object_text());
  return offered;
}

}  // namespace norma::server
