#pragma once

// Reads the parts of a request from JSON, with the names that the server, C and Python all use.

#include "json/field.h"
#include "norma/model.h"

namespace norma {

/// None for llama.cpp's two ways of asking for a random one.
std::optional<uint64_t> seed_from(int64_t number);

/// Changes what `options` has of sampling, stops, limits and truncation. It takes llama.cpp's names and
/// OpenAI's.
void read_generation(const Model& model, const Field& options, GenerateOptions& generation);

/// Ollama's `num_ctx`, or else `usual`. 0 stands for the model's own.
int read_context(const Field& options, int usual = 0);

/// Both of those, for the parameters that come with one of Ollama's models.
void read_ollama_options(const Model& model, const Field& options, GenerateOptions& generation);

/// Takes `json_schema`, `grammar` or `regex`, of which an empty one asks for nothing. Returns the place of
/// the one that was given.
std::string read_constraint(const Field& options, bool is_strict, GenerateOptions& generation);

/// `chat_template_kwargs` and the other switches of a chat, whose messages have been read.
void read_chat_switches(const Field& options, chat::Request& chat, GenerateOptions& generation);

/// Gives the conversation the schema that the reply is held to, if any, so that its prompt can state it.
void copy_content_schema(const GenerateOptions& generation, chat::Request& chat);

void add_template_arguments(chat::Request& chat, const Object& more);

/// Adds an object of variables. Those that switch reasoning set `thinking` instead, so that whichever way of
/// saying so comes last holds, for the template and for the reply's parser alike.
void read_template_arguments(const Field& arguments, chat::Request& chat);

/// An OpenAI message's content: a string, or parts of which all are text.
std::string read_text(const Field& content);

/// The same, with images among the parts. `given` are as in read_image_part().
void read_content(const Field& content, chat::Message& message, std::span<const Image> given = {});

/// Adds a part's text to a message. A line break parts it from any text that it follows.
void append_text(chat::Message& message, std::string_view text);

/// What the model reads in place of a part that refers to a tool.
std::string tool_reference_text(std::string_view name);

/// All that a template may want of a message, but for its calls. Each part is given as a text.
std::string read_template_fields(const Field& message);

/// A message as OpenAI and Ollama have it, of any role.
chat::Message read_message(const Field& field, std::span<const Image> given = {});

/// Messages of OpenAI's roles.
std::vector<chat::Message> read_messages(const Field& messages, std::span<const Image> given = {});

/// An object with a name, a description, and a schema under `schema_key`.
chat::Function read_function(const Field& function, std::string_view schema_key = "parameters");

/// Tools as OpenAI's chat and Ollama have them.
void read_tools(const Field& tools, chat::Request& chat);

/// "auto", "none", "required", or an object that names a function.
void read_tool_choice(const Field& choice, chat::Request& chat);

/// An object, or a string that holds one.
std::string read_arguments(const Field& arguments);

Token read_token(const Model& model, const Field& id);

/// A text, or an array of ids that may have texts among them.
std::vector<Token> read_tokens(const Model& model, const Field& input, EncodeOptions options = {});

}  // namespace norma
