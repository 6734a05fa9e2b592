#include "server/exchange.h"

#include <algorithm>

#include "api/events/request_list.h"

namespace norma::server {
namespace {

using SteadyClock = std::chrono::steady_clock;

// Upper estimates of what a request allocates, in bytes.
constexpr uint64_t per_prompt_token = 16;  // For each completion, which has copies of them.
constexpr uint64_t per_choice = 2048;
constexpr uint64_t per_echoed_logprob = 256;
constexpr uint64_t per_kept_token = 128;
constexpr uint64_t per_kept_logprob = 16;
constexpr uint64_t per_written_token = 256;
constexpr uint64_t per_written_logprob = 1024;

void check_logprob_count(size_t count) {
  if (count <= CompletionRequest::most_logprobs) return;
  throw Refusal(400,
                fmt::format("'logprobs' would give more than {} values", CompletionRequest::most_logprobs),
                "logprobs");
}

/// A request that was accepted fails through the server's fault, unless a field of it is to blame.
[[noreturn]] void refuse_as(const Failed& failed, const CompletionRequest& request) {
  try {
    std::rethrow_exception(failed.cause);
  } catch (const FieldError& error) {
    refuse_field(request, error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    throw Refusal(500, failed.message);
  }
}

/// Feeds a request's prompts to the model, and turns the events into an Outcome and a stream.
class RequestRun {
 public:
  RequestRun(Exchange& exchange, const CompletionRequest& request, Writer& writer)
      : exchange_(exchange),
        request_(request),
        writer_(writer),
        outcome_{prepare(request, exchange.model)},
        submitted_(outcome_.prompts.size(), exchange.model.sequences(),
                   [this](size_t prompt, Listener listener) {
                     return submit(request_, outcome_.prompts[prompt], exchange_.model, std::move(listener));
                   }),
        on_hang_up_(exchange.hang_up, submitted_.interrupter()) {
    reserve_for_prompts();
    if (request.is_verbose) outcome_.shown_prompt = exchange.model.spelled(outcome_.prompts[0].tokens);
    outcome_.results.resize(outcome_.prompts.size());
    for (size_t prompt = 0; prompt < outcome_.prompts.size(); ++prompt) {
      std::vector<Output>& outputs = outcome_.results[prompt].outputs;
      outputs.resize(request.generation.completions);  // So that they never move.
      for (const Output& output : outputs)
        outcome_.choices.push_back({outcome_.choices.size(), prompt, &output});
    }
    is_thinking_.resize(outcome_.choices.size());
    submitted_.top_up();
  }

  const Outcome& complete() {
    const Seconds ping_interval = request_.ping_interval.value_or(exchange_.ping_interval);
    SteadyClock::time_point last_write = SteadyClock::now();
    while (!submitted_.is_over()) {
      submitted_.receive(ping_interval / 2, [this](size_t prompt, Event& event) { receive(prompt, event); });
      submitted_.top_up();
      exchange_.memory.set(bytes_at_start_ + output_bytes(per_kept_token, per_kept_logprob));
      const bool is_silent = unsent_.empty() && SteadyClock::now() - last_write >= ping_interval;
      if (request_.streams && is_silent) unsent_ = writer_.keep_alive();
      if (!unsent_.empty()) last_write = SteadyClock::now();
      exchange_.responder.write(std::exchange(unsent_, {}));
    }
    exchange_.reserve(output_bytes(per_written_token, per_written_logprob));
    return outcome_;
  }

 private:
  void reserve_for_prompts() {
    const GenerateOptions& options = request_.generation;
    uint64_t tokens = 0;
    for (const PreparedPrompt& prompt : outcome_.prompts)
      tokens += prompt.tokens.size() * options.completions;
    const uint64_t choices = outcome_.prompts.size() * options.completions;
    if (options.prompt_logprobs)
      echoed_logprobs_ =
          (tokens - choices) * (1 + std::min(*options.prompt_logprobs, exchange_.model.vocabulary_size()));
    check_logprob_count(echoed_logprobs_);

    exchange_.memory.set(exchange_.memory.bytes() - exchange_.reading_bytes);
    const uint64_t echoed_values = echoed_logprobs_ == 0 ? 0 : echoed_logprobs_ + 2 * tokens;
    exchange_.reserve(tokens * per_prompt_token + choices * per_choice + echoed_values * per_echoed_logprob);
    bytes_at_start_ = exchange_.memory.bytes();
  }

  uint64_t output_bytes(uint64_t per_token, uint64_t per_logprob) const {
    return generated_tokens_ * per_token + generated_logprobs_ * per_logprob;
  }

  Choice& choice_of(size_t prompt, int completion) {
    return outcome_.choices[prompt * request_.generation.completions + completion];
  }

  void receive(size_t prompt, const Event& event) {
    if (const auto* failed = std::get_if<Failed>(&event)) refuse_as(*failed, request_);
    if (std::holds_alternative<Cancelled>(event)) throw Refusal(503, "the server is stopping");
    outcome_.results[prompt].add(event);
    if (const auto* started = std::get_if<Started>(&event)) on_started(prompt, *started);
    if (const auto* next = std::get_if<Generated>(&event))
      on_generated(choice_of(prompt, next->completion), *next);
    if (const auto* last = std::get_if<Finished>(&event))
      on_finished(choice_of(prompt, last->completion), *last);
  }

  void report_progress(size_t prompt, const Started& started) {
    const int processed = started.prompt_tokens - started.pending_tokens;
    Object telemetry = {
        {"prompt_progress", Object{{"total", started.prompt_tokens},
                                   {"cache", started.cached_tokens},
                                   {"processed", processed},
                                   {"time_ms", int64_t(started.prompt_time.count() * 1000)}}}};
    const Done so_far{.prompt_tokens = processed,
                      .cached_tokens = started.cached_tokens,
                      .prompt_time = started.prompt_time};
    if (request_.times_each_token) telemetry.emplace_back("timings", timings_of(so_far, 0));
    unsent_ += writer_.progress(choice_of(prompt, 0), telemetry);
  }

  Object timings_so_far() const {
    Done totals = outcome_.totals();
    totals.generation_time = SteadyClock::now() - first_token_;
    return timings_of(totals, outcome_.choices.size());
  }

  void on_started(size_t prompt, const Started& started) {
    if (request_.generation.reports_progress) report_progress(prompt, started);
    if (started.pending_tokens > 0) return;
    first_token_ = SteadyClock::now();
    for (int completion = 0; request_.streams && completion < request_.generation.completions; ++completion) {
      unsent_ += writer_.begin(outcome_, choice_of(prompt, completion));
    }
  }

  void on_generated(Choice& choice, const Generated& generated) {
    ++generated_tokens_;
    if (generated.logprobs) generated_logprobs_ += 1 + generated.logprobs->top.size();
    check_logprob_count(echoed_logprobs_ + generated_logprobs_);
    const bool may_be_stop =
        generated.text.empty() && generated.deltas.empty() && !request_.generation.stops.empty();
    if (!may_be_stop) advance(choice, generated.deltas, generated.call_ids);

    const Seconds spent = SteadyClock::now() - first_token_;
    if (request_.time_limit && spent > *request_.time_limit && generated.text.find('\n') != std::string::npos)
      end_early(choice, spent);
  }

  /// The choice is its prompt's only one.
  void end_early(Choice& choice, Seconds spent) {
    submitted_.drop(choice.prompt_index);
    Result& result = outcome_.results[choice.prompt_index];
    result.outputs[0].reason = FinishReason::MaxTokens;
    result.totals.generation_time = spent;
    on_finished(choice, {});
  }

  void on_finished(Choice& choice, const Finished& finished) {
    choice.is_finished = true;
    advance(choice, finished.deltas, finished.call_ids);
    if (request_.streams) unsent_ += writer_.finish(outcome_, choice);
  }

  /// Adds the deltas to the choice, and shows the tokens that were held back unless they made a stop string.
  void advance(Choice& choice, const std::vector<chat::Delta>& deltas, const std::vector<std::string>& ids) {
    Step step;
    const auto add = [&](Block::Kind kind, std::string_view text) {
      const bool opens = choice.blocks.empty() || choice.blocks.back().kind != kind;
      if (opens) choice.blocks.push_back({.kind = kind, .first_token = choice.shown_tokens});
      choice.blocks.back().text += text;
      step.additions.push_back({choice.blocks.size() - 1, std::string(text), opens});
    };
    const auto set_thinking = [&](bool thinks) {
      if (!request_.inlines_reasoning || is_thinking_[choice.index] == thinks) return;
      is_thinking_[choice.index] = thinks;
      add(Block::Kind::content, thinks ? "<think>" : "</think>");
    };

    auto next_id = ids.begin();
    for (const chat::Delta& delta : deltas) {
      set_thinking(delta.kind == chat::Delta::Kind::reasoning);
      switch (delta.kind) {
        case chat::Delta::Kind::reasoning:
          add(request_.inlines_reasoning ? Block::Kind::content : Block::Kind::reasoning, delta.text);
          break;
        case chat::Delta::Kind::content:
          add(Block::Kind::content, delta.text);
          break;
        case chat::Delta::Kind::call:
          choice.blocks.push_back(
              {Block::Kind::call, "", delta.text, *next_id++, delta.call_index, choice.shown_tokens});
          step.additions.push_back({choice.blocks.size() - 1, "", true});
          break;
        case chat::Delta::Kind::arguments:
          add(Block::Kind::call, delta.text);
          break;
      }
    }
    if (choice.is_finished) set_thinking(false);

    const size_t first = choice.shown_tokens;
    if (choice.output->reason != FinishReason::StopString) choice.shown_tokens = choice.output->tokens.size();
    step.tokens = choice.tokens(first);
    if (request_.streams && request_.times_each_token) step.telemetry = {{"timings", timings_so_far()}};
    if (request_.streams) unsent_ += writer_.step(choice, step);
  }

  Exchange& exchange_;
  const CompletionRequest& request_;
  Writer& writer_;
  Outcome outcome_;
  RequestList submitted_;
  std::stop_callback<std::function<void()>> on_hang_up_;

  std::vector<bool> is_thinking_;  ///< By choice: whether it is inside the tags of inlined reasoning.
  std::string unsent_;
  size_t generated_tokens_ = 0;
  size_t echoed_logprobs_ = 0;
  size_t generated_logprobs_ = 0;
  uint64_t bytes_at_start_ = 0;
  SteadyClock::time_point first_token_;
};

std::string summary_of(const Done& totals, Notices notices) {
  std::string line = fmt::format("{} prompt tokens ({} cached) in {:.2f} s, {} generated in {:.2f} s",
                                 totals.prompt_tokens, totals.cached_tokens, totals.prompt_time.count(),
                                 totals.generated_tokens, totals.generation_time.count());
  notices.insert(totals.notices.begin(), totals.notices.end());
  for (const std::string& notice : notices) line += "; " + notice;
  return line;
}

}  // namespace

void Call::reserve(uint64_t bytes) {
  if (!memory.wait_for(memory.bytes() + bytes, hang_up)) throw Interrupted();
}

void Call::pass_to(void (*answer)(Exchange&), bool awaits_answer) {
  // The requests that must finish before this one's model can load may be waiting for its memory.
  const uint64_t reserved = memory.bytes();
  if (models.router() != nullptr) memory.set(0);
  const std::shared_ptr<ServedModel> model =
      may_wake_model ? models.use({model_name, body["keep_alive"], awaits_answer}, hang_up)
                     : models.if_loaded(model_name);
  if (!model) throw Refusal(400, "the model is not loaded, and only a POST loads one", "model");
  reserve(reserved - memory.bytes());
  Exchange exchange{*this, *model};
  answer(exchange);
  status = exchange.status;
  summary = std::move(exchange.summary);
  if (models.router() != nullptr) summary = model->name() + (summary.empty() ? "" : ", ") + summary;
}

Router& Call::router() const {
  if (Router* found = models.router()) return *found;
  throw Refusal(501,
                "this server keeps the model that it was started with; start it with none to manage models");
}

Router& Call::router_for_changes() const {
  if (may_change_cache) return router();
  throw Refusal(403, "other machines can reach this server, so it needs an --api-key to download or delete");
}

void Exchange::run(const CompletionRequest& request, Writer& writer) {
  RequestRun request_run(*this, request, writer);
  if (request.streams) responder.begin(writer.stream_type());
  try {
    const Outcome& outcome = request_run.complete();
    summary = summary_of(outcome.totals(), request.notices);
    request.streams ? responder.write(writer.end(outcome)) : reply(writer.whole(outcome));
  } catch (const std::exception&) {
    if (!request.streams) throw;
    const Refusal refusal = current_refusal();
    status = refusal.status;
    if (status >= 500) summary = refusal.what();
    responder.write(writer.failure(refusal));
  }
}

}  // namespace norma::server
