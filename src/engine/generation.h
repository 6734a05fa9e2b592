#pragma once

// What is asked of the scheduler, and what comes back.

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "chat/reply.h"
#include "engine/checks.h"
#include "grammar/grammar.h"
#include "text/sampler.h"

namespace norma::engine {

struct Request {
  static constexpr int max_completions = 128;
  static constexpr int max_top_logprobs = 128;

  std::vector<Token> prompt;
  /// If set, the output is read as the reply to this, and held to its chat::reply_grammar unless `grammar` is
  /// set. Its tokens are ignored in favour of `prompt`.
  std::optional<chat::Prompt> chat = {};
  /// Completion i draws with the seed plus i.
  text::SamplingOptions sampling = {};
  std::optional<grammar::Grammar> grammar = {};
  std::vector<std::string> stops = {};
  /// For each completion, and may be 0. Unset, only the context limits it.
  std::optional<int> max_tokens = {};
  int completions = 1;
  /// If set, each token comes with its logprob and this many of the likeliest.
  std::optional<int> logprobs = {};
  /// The same for the prompt's tokens. Such a prompt is computed in full.
  std::optional<int> prompt_logprobs = {};
  /// Reasoning is closed after this many tokens.
  std::optional<int> reasoning_budget = {};
  /// For output that is not a chat's reply.
  text::ControlTokens control_tokens = text::ControlTokens::hide;
  bool reuse_prefix = true;
};

/// The first event, once the prompt has been computed.
struct Started {
  int prompt_tokens = 0;
  int cached_tokens = 0;
  /// If asked for, one for each token of the prompt but the first.
  std::vector<text::Logprobs> prompt_logprobs = {};
};

/// One token, and the text that it released. A token that ends generation comes too, with no text.
struct Generated {
  int completion = 0;
  Token token = 0;
  std::optional<text::Logprobs> logprobs = {};
  /// Valid UTF-8 that comes before any stop string. For a chat it still has the markup.
  std::string text = {};
  /// The same text, parsed. If the request is not a chat, it is all content.
  std::vector<chat::Delta> deltas = {};
  /// For each delta that begins a call, in order, the call's id.
  std::vector<std::string> call_ids = {};
};

enum class FinishReason {
  EndToken,
  StopString,
  MaxTokens,
  ContextFull,
};

/// The end of one completion, with the text that was held back until then.
struct Finished {
  int completion = 0;
  FinishReason reason = FinishReason::EndToken;
  std::string stop_string = {};
  std::string text = {};
  std::vector<chat::Delta> deltas = {};
  std::vector<std::string> call_ids = {};
  /// The whole output: all the deltas together.
  chat::Message message = {};
  int tokens = 0;
};

using Seconds = std::chrono::duration<double>;

/// The last event of a request whose completions all finished. Counts are sums over them.
struct Done {
  int prompt_tokens = 0;
  int cached_tokens = 0;  ///< Of the prompt.
  int generated_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;  ///< Of those drafted.
  Seconds queued{};
  Seconds prompt_time{};  ///< Until the first token.
  Seconds generation_time{};
};

/// The last event of a request that went wrong after it was accepted. Other requests carry on.
struct Failed {
  std::string message;
};

/// The last event of a request that was cancelled, or that was unfinished when the engine stopped.
struct Cancelled {};

using Event = std::variant<Started, Generated, Finished, Done, Failed, Cancelled>;

inline bool is_last(const Event& event) {
  return std::holds_alternative<Done>(event) || std::holds_alternative<Failed>(event) ||
         std::holds_alternative<Cancelled>(event);
}

/// Receives a request's events in order, on the thread that runs the model. It must be quick and not throw.
using Listener = std::function<void(Event)>;

/// Too many requests are waiting.
class QueueFull : public Error {
 public:
  using Error::Error;
};

/// The present load, and totals since the start.
struct Statistics {
  int running = 0;  ///< Completions that have a place in the batch.
  int waiting = 0;  ///< Those that have none.
  int pages = 0;
  int pages_in_use = 0;
  int pages_cached = 0;  ///< Held only for their prefix.
  uint64_t batches = 0;
  uint64_t pauses = 0;
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t drafted_tokens = 0;
  uint64_t accepted_tokens = 0;
  Seconds prompt_time{};
  Seconds generation_time{};
};

}  // namespace norma::engine
