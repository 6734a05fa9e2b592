#pragma once

// The parts of requests and answers that several dialects share.

#include "api/json/reading.h"
#include "server/exchange.h"

namespace norma::server {

/// The server's defaults, changed by what `options` has of sampling, stops and limits. Every dialect takes
/// all of llama.cpp's names for these, and the other dialects' too.
CompletionRequest read_request(const Exchange& exchange, const Field& options,
                               bool streams_by_default = false);

/// That, and what OpenAI's completions and llama.cpp's take of each other's fields.
CompletionRequest read_completion_request(const Exchange& exchange);

/// `chat_template_kwargs` and the other switches of a chat. Call it once the messages have been read.
void read_chat_options(const Field& body, CompletionRequest& request);

/// A level of reasoning such as "low", or "none".
void read_effort(const Field& effort, CompletionRequest& request);

/// `type` says "text", "json_object" or "json_schema".
void read_output_format(const Field& format, CompletionRequest& request);

void constrain(CompletionRequest& request, Constraint::Kind kind, const Field& field, std::string source);

/// Tells the model what OpenAI's `verbosity` and the `description` of an output's format ask of it. Call it
/// once the messages have been read.
void read_style(const Field& format, const Field& verbosity, CompletionRequest& request);

/// `logprobs` as a switch, with `top_logprobs`.
void read_top_logprobs(const Field& body, CompletionRequest& request);

/// Leaves the model its reasoning since the user last spoke, and that of so many earlier turns, or of all.
void keep_reasoning(std::optional<int> earlier_turns, chat::Request& chat);

/// Reasoning as the opaque text that clients carry from turn to turn. It is not secret.
std::string packed_reasoning(std::string_view reasoning);
/// Empty unless norma packed it.
std::string unpacked_reasoning(const Field& packed);

/// Messages as OpenAI and Ollama have them.
void read_conversation(const Field& messages, CompletionRequest& request);

/// An array is one prompt if it has an id in it, and otherwise a list of prompts.
std::vector<Field> each_prompt(const Field& prompt);

/// A text, ids, or llama.cpp's object with a `prompt_string` and any `multimodal_data`.
void add_prompt(const ServedModel& model, const Field& prompt, CompletionRequest& request);

/// Refuses a string that is too long to be read again with each of `count` others.
void check_repeated(const Field& text, size_t count, std::string_view other);

/// The members of an object, but for these.
Object without(const Field& object, std::initializer_list<std::string_view> keys);

/// The members of an object that are not null, and those of `defaults` that it then lacks.
Object completed(const Field& object, const Object& defaults);

/// `{id, token, logprob, bytes, top_logprobs}` for each token that has logprobs, but for one that ends
/// generation.
Array logprob_entries(const ServedModel& model, TokenRun tokens);

size_t reasoning_tokens(const Outcome& outcome);

/// Of the chat's prompt, whether or not it fits the context.
size_t count_input_tokens(const CompletionRequest& request, const ServedModel& model);
/// That, in OpenAI's words.
void reply_with_input_tokens(Exchange& exchange, const CompletionRequest& request);

Object timings_of(const Outcome& outcome);

/// `timings`, and the remarks.
Object timing_members(const Outcome& outcome);

/// `truncated` if the prompt was, and `__verbose` if the request is.
Object remarks_on(const Outcome& outcome);

/// As in RFC 3339.
std::string timestamp(std::time_t time);

}  // namespace norma::server
