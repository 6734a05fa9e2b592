#pragma once

#include <optional>
#include <string>

#include "base/error.h"

namespace norma::server {

/// A request that is not served. Each dialect puts it in its own shape.
struct Refusal : FieldError {
  struct Overflow {
    int prompt_tokens;
    int context;
  };

  Refusal(int http_status, const std::string& message, std::string field_at_fault = {})
      : FieldError(message, std::move(field_at_fault)), status(http_status) {}

  int status;
  std::optional<Overflow> overflow;
};

/// How the exception that is being handled is answered.
Refusal current_refusal();

}  // namespace norma::server
