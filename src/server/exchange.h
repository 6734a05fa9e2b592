#pragma once

#include <string>

#include "base/memory_budget.h"
#include "json/field.h"
#include "server/completion_request.h"
#include "server/http.h"
#include "server/models/models.h"
#include "server/response_store.h"
#include "server/served_model.h"
#include "server/writer.h"

namespace norma::server {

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
