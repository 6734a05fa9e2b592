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
  bool system_as_user = false;
  bool later_system_as_user = false;
  bool developer_as_system = false;
  bool roles_alternate = false;
  bool starts_with_user = false;
  bool functions_as_text = false;
  bool calls_as_text = false;
  bool results_as_text = false;
  bool arguments_as_string = false;
  bool empty_content_as_none = false;
  bool nine_character_ids = false;
  bool one_call_per_message = false;
  bool content_of_calls_as_reasoning = false;
  /// Its arguments are JSON if functions or calls are written as text.
  const CallFormat* call_format = &fallback_call_format();

  /// These quirks, without any use of the template's support for functions.
  Quirks with_fallback_calls() const;
};

/// The template's variables `messages` and `tools`, with all of the request's text marked as verbatim.
jinja::Dict conversation_variables(const Request& request, const Quirks& quirks);

jinja::Value schema_of(const Function& function);

/// The same id always gives the same nine letters and digits, so that earlier turns keep their tokens.
std::string nine_character_id(std::string_view id);

/// Parses a JSON object from a request. Empty text is an empty object, and errors start with `subject`.
jinja::Value parse_object(std::string_view json, std::string_view subject);

}  // namespace norma::chat
