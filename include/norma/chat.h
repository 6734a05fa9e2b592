#pragma once

// Conversations, and the replies to them.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "norma/basics.h"
#include "norma/image.h"

namespace norma::chat {

struct Call {
  std::string id;
  std::string name;
  std::string arguments;  ///< A JSON object.

  bool operator==(const Call&) const = default;
};

struct Attachment {
  Image image;
  size_t offset = 0;  ///< How many bytes of the message's content come before it.

  bool operator==(const Attachment&) const = default;
};

struct Message {
  std::string role;  ///< "system", "developer", "user", "assistant", "tool", or one of the template's own.
  std::string content;
  std::string reasoning = {};
  std::vector<Call> calls = {};
  std::string call_id = {};  ///< Of the call that a "tool" message answers.
  std::string name = {};     ///< Of the speaker, or of the function that a "tool" message comes from.
  /// More members of the message that the template gets, as a JSON object. A `content` there is the same
  /// content as a list of parts, for a template that reads parts.
  std::string template_fields = {};

  std::vector<Attachment> images = {};  ///< In order of their offsets.

  bool operator==(const Message&) const = default;
};

struct Function {
  static constexpr size_t max_name_bytes = 256;

  std::string name;
  std::string description = {};
  std::string parameters = {};  ///< A JSON Schema. Empty for a function that takes nothing.
  /// Refuses a schema that cannot be enforced even when the call is not required.
  bool strict = false;
};

/// Whether the reply calls functions.
enum class Choice { automatic, none, required };

/// Where the prompt stops.
enum class Ending {
  new_turn,      ///< At the start of the assistant's next turn.
  open_message,  ///< Inside the last message, which the model continues.
  closed,        ///< After the last message.
};

struct Request {
  static constexpr size_t max_images = 512;

  std::vector<Message> messages;
  std::vector<Function> functions = {};
  Choice choice = Choice::automatic;
  /// If not empty, the reply must call this function.
  std::string chosen_function = {};
  bool parallel_calls = true;
  /// If not empty, a JSON Schema that the reply's content must follow.
  std::string content_schema = {};
  Ending ending = Ending::new_turn;
  /// Whether the model should reason first. Unset leaves it to the template.
  std::optional<bool> thinking = {};
  /// More variables for the template, as a JSON object.
  std::string template_arguments = {};
  /// Reads the names of control tokens in messages as those tokens, as Hugging Face does.
  bool control_tokens_in_messages = false;
};

struct ReplyPlan;

/// An image in a prompt. Its tokens there are placeholders, and come in runs with markup between them.
struct PromptImage {
  Image image;
  std::vector<int> starts;  ///< Of each run.
};

/// A conversation as one model reads it.
struct Prompt {
  std::string text;
  std::vector<Token> tokens;               ///< With one BOS if the template or the vocabulary wants it.
  std::shared_ptr<const ReplyPlan> reply;  ///< What the reply may look like.
  std::vector<PromptImage> images = {};
};

/// Text added to a reply.
struct Delta {
  enum class Kind {
    reasoning,
    content,
    call,       ///< A call begins. The text is the function's name.
    arguments,  ///< More of that call's JSON.
  };

  Kind kind;
  std::string text;
  size_t call_index = 0;  ///< In the message's `calls`, which has the id.
};

}  // namespace norma::chat
