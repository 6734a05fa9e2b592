#pragma once

// What is asked of a model that generates, and the events that come back.

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "norma/chat.h"
#include "norma/encoding.h"
#include "norma/sampling.h"

namespace norma {

/// Something that the output must match. In a chat, a schema binds only the content of the reply, and leaves
/// reasoning and calls free.
struct Constraint {
  enum Kind { json_schema, gbnf, regex };

  Kind kind;
  std::string source;
  /// If not, a schema's keyword that cannot be enforced is relaxed, and `Done::notices` names it.
  bool strict = true;

  bool operator==(const Constraint&) const = default;
};

struct GenerateOptions {
  static constexpr int max_completions = 128;
  static constexpr int max_top_logprobs = 128;

  /// For each completion, and may be 0. Unset, only the context limits it.
  std::optional<int> max_tokens = {};
  /// Completion i draws with the seed plus i.
  SamplingOptions sampling = SamplingOptions();
  /// The output ends before any of these texts.
  std::vector<std::string> stops = {};
  std::optional<Constraint> constraint = {};
  int completions = 1;
  /// If set, each token comes with its logprob and this many of the likeliest.
  std::optional<int> logprobs = {};
  /// The same for the prompt's tokens. Such a prompt is computed in full.
  std::optional<int> prompt_logprobs = {};
  /// Reasoning is closed after this many tokens.
  std::optional<int> reasoning_budget = {};
  /// For output that is not a chat's reply.
  ControlTokens control_tokens = ControlTokens::hide;
  /// If false, the request takes nothing from the prefix cache or from other requests, and leaves them
  /// nothing. The output is the same either way.
  bool reuse_prefix = true;
  /// Only requests with the same scope share what was computed for them. Give each user their own, and no
  /// timing or count of cached tokens tells one what another sent.
  std::string scope = {};
  /// Started also comes as the prompt is begun, and after each batch that leaves some of it pending.
  bool reports_progress = false;
  /// If above 0, and less than the model's context, it limits the prompt and the output together.
  int context = 0;
  /// Shortens a prompt that leaves no room for output, until `max_tokens` or a quarter of the context is
  /// free. A conversation loses its oldest turns, but no instructions. Any other prompt loses its first
  /// tokens.
  bool truncate = false;
  /// How many of those first tokens stay, besides a BOS. -1 keeps all.
  int kept_tokens = 0;
  /// Empty, or a scale for each of the model's adapters in place of its own. It needs `switches_adapters`.
  std::vector<float> adapter_scales = {};
};

using Seconds = std::chrono::duration<double>;

/// The first event, once the prompt has been computed.
struct Started {
  int prompt_tokens = 0;
  int cached_tokens = 0;
  /// If asked for, one for each token of the prompt but the first.
  std::vector<Logprobs> prompt_logprobs = {};
  int pending_tokens = 0;  ///< Of the prompt. Above 0 only in a report of progress.
  Seconds prompt_time{};   ///< So far.
};

/// One token, and the text that it released. A token that ends generation comes too, with no text.
struct Generated {
  int completion = 0;
  Token token = 0;
  std::optional<Logprobs> logprobs = {};
  /// Valid UTF-8 that comes before any stop string. For a chat it still has the markup.
  std::string text = {};
  /// The same text, parsed. If the request is not a chat, it is all content.
  std::vector<chat::Delta> deltas = {};
  /// For each delta that begins a call, in order, the call's id.
  std::vector<std::string> call_ids = {};
};

enum class FinishReason {
  EndToken,  ///< In a chat, also a mark that closes the model's turn or opens another.
  StopString,
  MaxTokens,
  ContextFull,
  UnfinishedCall,  ///< The model ended, but the arguments of one of its calls are no whole JSON object.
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
  /// The keywords of schemas that could not be enforced, and where they are.
  std::vector<std::string> notices = {};
  int truncated_tokens = 0;  ///< What the prompt lost.
};

/// The last event of a request that went wrong after it was accepted. Other requests carry on.
struct Failed {
  std::string message;
  std::exception_ptr cause = std::current_exception();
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

/// A request in progress. Destroying the ticket cancels it.
class [[nodiscard]] Ticket {
 public:
  Ticket() = default;
  explicit Ticket(std::function<void()> cancel)
      : guard_(nullptr, [cancel = std::move(cancel)](void*) { cancel(); }) {}

  /// The work stops within one batch. Events may arrive until the last one does.
  void cancel() { guard_.reset(); }

 private:
  std::shared_ptr<void> guard_;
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
  uint64_t drafts = 0;             ///< Runs of guessed tokens that were checked.
  uint64_t batched_sequences = 0;  ///< Summed over the batches.
  int longest_sequence = 0;        ///< In tokens.
};

}  // namespace norma
