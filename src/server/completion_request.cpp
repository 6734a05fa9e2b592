#include "server/completion_request.h"

#include <algorithm>

#include "json/field.h"
#include "server/refusal.h"
#include "server/served_model.h"

namespace norma::server {
namespace {

void check_length(const PreparedPrompt& prompt, const CompletionRequest& request) {
  const size_t tokens = prompt.tokens.size();
  if (tokens == 0)
    throw Refusal(400, fmt::format("'{}' has no tokens", request.input_field), request.input_field);
  if (tokens <= size_t(prompt.most_tokens)) return;
  // Clients know this error by its words, and each looks for those of a different server.
  Refusal refusal(400,
                  fmt::format("prompt is too long: {} tokens > {} maximum. The request exceeds the available "
                              "context size of {} (context_length_exceeded)",
                              tokens, prompt.context - 1, prompt.context),
                  request.input_field);
  refusal.overflow = {static_cast<int>(tokens), prompt.context};
  throw Refusal(refusal);
}

/// Every completion has its own copy of these settings, and tables built from them.
void check_size_of_settings(const CompletionRequest& request) {
  constexpr size_t most_bytes = 2 << 20;
  const GenerateOptions& options = request.generation;
  size_t bytes = options.sampling.logit_bias.size() * sizeof(LogitBias);
  for (const auto* strings : {&options.stops, &options.sampling.dry.breakers}) {
    for (const std::string& each : *strings) bytes += each.size();
  }
  if (bytes * std::max<size_t>(request.prompts.size(), 1) * options.completions > most_bytes) {
    throw Refusal(400,
                  "'logit_bias', 'stop' and 'dry_sequence_breakers', once for each completion, exceed 2 MiB",
                  "logit_bias");
  }
}

/// Any tokens that go before the chat take the place of its BOS.
PreparedPrompt prepare_chat(const CompletionRequest& request, const GenerateOptions& options,
                            const ServedModel& model) {
  PreparedPrompt prompt = blaming(request.input_field, [&] { return model.prepare(request.chat, options); });
  if (request.prompts.empty()) return prompt;
  std::vector<Token>& tokens = prompt.tokens;
  if (!tokens.empty() && tokens.front() == model.tokenizer().bos()) tokens.erase(tokens.begin());
  tokens.insert(tokens.begin(), request.prompts[0].begin(), request.prompts[0].end());
  for (chat::PromptImage& image : prompt.chat->images) {
    for (int& start : image.starts)
      start += static_cast<int>(std::ssize(tokens) - std::ssize(prompt.chat->tokens));
  }
  prompt.chat->tokens = tokens;
  return prompt;
}

}  // namespace

chat::Prompt chat_prompt(const CompletionRequest& request, const ServedModel& model) {
  GenerateOptions whole = request.generation;
  whole.truncate = false;
  return *prepare_chat(request, whole, model).chat;
}

std::vector<PreparedPrompt> prepare(const CompletionRequest& request, const ServedModel& model) {
  if (request.prompts.size() * request.generation.completions > CompletionRequest::most_choices) {
    throw Refusal(400,
                  fmt::format("'{}' asks for more than {} completions", request.input_field,
                              CompletionRequest::most_choices),
                  request.input_field);
  }
  check_size_of_settings(request);
  std::vector<PreparedPrompt> prompts;
  if (request.chat.messages.empty()) {
    for (const std::vector<Token>& tokens : request.prompts) {
      const auto images = request.images.find(prompts.size());
      const Prompt prompt =
          images == request.images.end() ? Prompt(tokens) : chat::Prompt{"", tokens, nullptr, images->second};
      prompts.push_back(model.prepare(prompt, request.generation));
    }
  } else {
    prompts.push_back(prepare_chat(request, request.generation, model));
  }
  for (const PreparedPrompt& prompt : prompts) check_length(prompt, request);
  return prompts;
}

Ticket submit(const CompletionRequest& request, const PreparedPrompt& prompt, const ServedModel& model,
              Listener listener) {
  try {
    return model.submit(prompt.chat ? Prompt(*prompt.chat) : prompt.tokens, request.generation,
                        std::move(listener));
  } catch (const FieldError& error) {
    refuse_field(request, error);
  }
}

void refuse_field(const CompletionRequest& request, const FieldError& error) {
  if (error.field == "images") throw Refusal(400, error.what(), request.input_field);  // It names its place.
  std::string field = error.field == "functions" ? "tools" : error.field;
  if (field == "constraint" && !request.constraint_field.empty()) field = request.constraint_field;
  throw Refusal(400, fmt::format("'{}': {}", field, error.what()), field);
}

}  // namespace norma::server
