#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>

#include "json/json.h"
#include "norma/generation.h"

namespace norma::server {

/// What happens to the models, as llama-server's events, for any number of readers. One that falls far behind
/// misses some.
class ModelNews {
 public:
  void post(std::string_view model, std::string_view event, Object data = {});

  /// The number of the next event.
  uint64_t end() const;

  /// The events from `next` on, which it moves past them. They are none if `patience` runs out first. Nothing
  /// at a stop, or after close().
  std::optional<Array> read(uint64_t& next, Seconds patience, const std::stop_token& stop);

  void close();

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any arrival_;
  std::deque<Json> latest_;
  uint64_t end_ = 0;
  bool is_closed_ = false;
};

}  // namespace norma::server
