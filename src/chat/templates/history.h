#pragma once

#include "chat/formats.h"
#include "jinja/value.h"
#include "norma/chat.h"

namespace norma::chat {

/// What a template cannot take, and so how a conversation is rewritten for it.
struct Quirks {
  bool tools_left_undefined = false;    ///< When there are none. Hugging Face passes None.
  bool functions_and_datetime = false;  ///< FireFunction reads these two variables, both as text.
  bool content_as_parts = false;
  std::vector<std::string> roles_with_parts = {};  ///< Whose parts it reads, if the client gives any.
  bool fills_empty_messages = false;
  bool without_template_fields = false;
  bool always_has_reasoning = false;    ///< If only an empty one.
  std::string_view reasoning_key = {};  ///< Beside the usual ones.
  bool reasoning_as_part = false;
  bool system_as_user = false;
  bool later_system_as_user = false;
  bool developer_as_system = false;
  bool roles_alternate = false;
  bool starts_with_user = false;
  bool functions_as_text = false;
  bool drops_calls = false;
  bool calls_as_text = false;
  bool results_as_text = false;
  bool arguments_as_string = false;
  bool empty_content_as_none = false;
  bool nine_character_ids = false;
  bool ids_name_functions = false;  ///< Kimi writes a call's id, and not its name.
  bool one_call_per_message = false;
  bool content_of_calls_as_reasoning = false;
  std::string_view image_mark = {};  ///< What stands for an image in a conversation that has any.
  bool images_as_parts = false;      ///< The template writes that mark itself.

  bool operator==(const Quirks&) const = default;
};

/// The template's variables `messages` and `tools`, with all of the request's text marked as verbatim.
/// `calls` is for those that are written as text.
jinja::Dict conversation_variables(const Request& request, const Quirks& quirks, const CallFormat& calls);

/// A prompt without what stood for the content of its empty messages.
jinja::Text without_fillers(const jinja::Text& prompt);

jinja::Value schema_of(const Function& function);

/// The same id always gives the same nine letters and digits, so that earlier turns keep their tokens.
std::string nine_character_id(std::string_view id);

/// Parses a JSON object from a request. Empty text is an empty object, and errors start with `subject`.
jinja::Value parse_object(std::string_view json, std::string_view subject);

}  // namespace norma::chat
