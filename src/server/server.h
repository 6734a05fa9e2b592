#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <variant>

#include "server/guard.h"
#include "server/models/router_settings.h"

namespace norma::server {

struct ServerSettings {
  std::string host = "127.0.0.1";
  int port = 8080;
  Guard guard;
  /// Lets the server listen beyond loopback with no key.
  bool is_open_to_all = false;
  bool has_page = true;  ///< The chat page.
  std::chrono::seconds timeout{30};
  /// A stream that has been silent this long gets a keep-alive.
  Seconds ping_interval{10};
  /// Takes a line, from any thread. No line holds a prompt or an answer.
  std::function<void(std::string_view)> log;
  /// Told where the server is, once its model has loaded. May be empty.
  std::function<void(std::string_view url, int port)> on_ready;
};

/// One model, or all that the user has.
using Served = std::variant<ModelSettings, RouterSettings>;

/// Every route, with no socket in front. It refers to `settings`, and trusts its caller with the cache.
std::shared_ptr<http::Service> open_service(const ServerSettings& settings, Served served);

/// Listens, answers 503 while `find_models` runs and a sole model loads, and then serves until SIGTERM or
/// SIGINT.
void serve(ServerSettings settings, const std::function<Served()>& find_models);

}  // namespace norma::server
