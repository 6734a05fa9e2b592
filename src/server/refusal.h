#pragma once

#include <optional>
#include <string>

#include "base/error.h"

namespace norma::server {

/// A request that is not served. Each dialect puts it in its own shape.
struct Refusal : Error {
  struct Overflow {
    int prompt_tokens;
    int context;
  };

  Refusal(int http_status, const std::string& message, std::string field_at_fault = {})
      : Error(message), status(http_status), field(std::move(field_at_fault)) {}

  int status;
  std::string field;
  std::optional<Overflow> overflow;
};

/// Runs `job`, and makes any plain Error from it the fault of this field of the request.
template <class Job>
decltype(auto) blaming(std::string_view field, Job job) {
  try {
    return job();
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw Refusal(400, fmt::format("'{}': {}", field, error.what()), std::string(field));
  }
}

}  // namespace norma::server
