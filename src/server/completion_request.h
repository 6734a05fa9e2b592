#pragma once

// The one request that every dialect is read into.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "norma/model.h"

namespace norma::server {

class ServedModel;

/// What is served otherwise than was asked. They are for the log, so they hold no free text of a client.
using Notices = std::set<std::string>;

struct CompletionRequest {
  static constexpr size_t most_choices = 4096;
  static constexpr size_t most_logprobs = 1'000'000;

  /// Each is completed `generation.completions` times. In a chat there may be one, to go before it.
  std::vector<std::vector<Token>> prompts;
  /// The images of those of them that have any, by their places in that list.
  std::map<size_t, std::vector<chat::PromptImage>> images;
  /// A chat, unless it has no messages.
  chat::Request chat;
  /// The model's instructions, for a chat that starts with none.
  std::string system;
  /// The field of the request that holds the prompts or the messages.
  std::string input_field = "prompt";

  GenerateOptions generation;
  /// The field of the request that holds the constraint.
  std::string constraint_field;

  /// Past this much generating, the output ends with its next line.
  std::optional<Seconds> time_limit;
  /// Gives reasoning as content, between <think> and </think>.
  bool inlines_reasoning = false;
  bool streams = false;
  /// Each piece of a stream has the timings so far.
  bool times_each_token = false;
  /// In place of the server's.
  std::optional<Seconds> ping_interval;
  /// The answer shows the prompt as the model read it.
  bool is_verbose = false;

  Notices notices;
};

/// The prompt of a chat, of any length.
chat::Prompt chat_prompt(const CompletionRequest& request, const ServedModel& model);

/// The prompts as the model will read them. Whatever cannot be served is a Refusal.
std::vector<PreparedPrompt> prepare(const CompletionRequest& request, const ServedModel& model);

/// Starts one of the prompts. Throws QueueFull, or a Refusal.
Ticket submit(const CompletionRequest& request, const PreparedPrompt& prompt, const ServedModel& model,
              Listener listener);

/// Throws the library's error as a Refusal, under the name that the request has for the field.
[[noreturn]] void refuse_field(const CompletionRequest& request, const FieldError& error);

}  // namespace norma::server
