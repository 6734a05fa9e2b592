#pragma once

#include <string>

#include "base/memory_budget.h"
#include "json/field.h"
#include "server/completion_request.h"
#include "server/http.h"
#include "server/models/models.h"
#include "server/outcome.h"
#include "server/refusal.h"
#include "server/response_store.h"
#include "server/served_model.h"

namespace norma::server {

/// Whose shape an error takes.
enum class Dialect { openai, anthropic, ollama };

Json error_body(Dialect dialect, const Refusal& refusal);

/// What a choice has gained since the last step.
struct Step {
  struct Addition {
    size_t block;
    std::string text;
    bool opens_block;
  };

  std::vector<Addition> additions;
  TokenRun tokens;
  Object telemetry;  ///< Members for the event that carries the step.

  std::string text(const Choice& choice, Block::Kind kind) const;
};

/// Puts a request's result in a dialect's words. A request that does not stream uses only whole(). The other
/// members return the bytes to send.
class Writer {
 public:
  virtual Json whole(const Outcome& outcome) = 0;

  virtual std::string_view stream_type() const { return "text/event-stream"; }
  virtual std::string keep_alive() { return ": keep-alive\n\n"; }

  /// An event with no text that has these members, which say how far the choice's prompt has been computed.
  virtual std::string progress(const Choice& choice, const Object& telemetry) = 0;
  /// Once the choice's prompt has been computed.
  virtual std::string begin(const Outcome&, const Choice&) { return ""; }
  virtual std::string step(const Choice& choice, const Step& step) = 0;
  virtual std::string finish(const Outcome&, const Choice&) { return ""; }

  /// After every choice has finished. A stream ends with either this or failure().
  virtual std::string end(const Outcome& outcome) = 0;
  virtual std::string failure(const Refusal& refusal);

 protected:
  ~Writer() = default;
};

/// A server-sent event.
std::string data_event(const Json& data);

/// One that has its name both as the event's and as `type`, which is put before `data`.
std::string named_event(std::string_view name, const Object& data);

/// Such as "msg_" and 24 random digits.
std::string new_id(std::string_view prefix);

/// As llama.cpp gives them. `totals` are those of so many choices.
Object timings_of(const Done& totals, size_t choices);

struct Exchange;

/// One request, for a route to answer.
struct Call {
  Models& models;
  Field body;              ///< Of a request that has none, the query.
  std::string model_name;  ///< From the body or the query. It may be empty.
  size_t client;           ///< The same for all requests with one API key.
  std::string_view key;    ///< That key, if there is one.
  bool may_wake_model;
  bool may_change_cache;
  http::Responder& responder;
  Seconds ping_interval;
  std::stop_token hang_up;
  MemoryBudget::Lease& memory;
  uint64_t reading_bytes;  ///< The part of `memory` that is free again once a request has been read.

  ResponseStore& responses;
  std::string subject = {};  ///< What the path has in place of its route's asterisk.

  int status = 200;     ///< For the log, even if it came too late for the client.
  std::string summary;  ///< For the log, so with no text from the client or the model.

  void reply(const Json& answer) { responder.respond({.body = answer.text()}); }

  /// Waits until the request may allocate this much more.
  void reserve(uint64_t bytes);

  /// Answers with the model that the request names, once that is loaded.
  void pass_to(void (*answer)(Exchange&), bool awaits_answer = true);

  /// A Refusal if the server has one model.
  Router& router() const;
  /// The same, or if the client may not download or delete.
  Router& router_for_changes() const;
};

/// A request, with its model.
struct Exchange : Call {
  ServedModel& model;

  /// Runs the request and answers with its result. It stops as soon as the client hangs up.
  void run(const CompletionRequest& request, Writer& writer);
};

}  // namespace norma::server
