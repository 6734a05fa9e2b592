#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace norma {

/// Bad input or a failure of the system. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace norma
