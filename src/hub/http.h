#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace norma::hub {

/// A failure of the network or the server, which another try may not meet.
class TransientError : public Error {
 public:
  using Error::Error;
};

struct Request {
  std::string url;
  std::string token;    // Not sent on to another host, port or scheme.
  uint64_t offset = 0;  // Where in the body to start. A server may start at 0 regardless.

  /// Takes each piece of a successful reply, with its place in the whole body.
  std::function<void(uint64_t offset, std::string_view bytes)> on_body;
};

struct Reply {
  long status;
  std::string link;  // The header of that name.
};

/// Makes a GET request, and follows redirects.
Reply http_get(const Request& request);

/// A path as it is written in a URL.
std::string escape_path(std::string_view path);

}  // namespace norma::hub
