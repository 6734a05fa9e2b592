#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace norma::testing {

/// Matches a callable that throws an Error whose message contains `text`.
inline auto FailsWith(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

}  // namespace norma::testing
