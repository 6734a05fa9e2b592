#pragma once

// What the dialects share for wording a result, an event or an error.

#include <string>

#include "json/json.h"
#include "server/outcome.h"
#include "server/refusal.h"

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

}  // namespace norma::server
