#pragma once

// The errors, and the small types that every layer needs.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "norma/cache_type.h"

/// Marks what the libraries export.
#define NORMA_EXPORT __attribute__((visibility("default")))

namespace norma {

/// An index into a model's vocabulary.
using Token = int32_t;

/// Bad input or a failure of the system. The message is one line that names the cause.
class NORMA_EXPORT Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One part of a request is at fault.
class NORMA_EXPORT FieldError : public Error {
 public:
  FieldError(const std::string& message, std::string name) : Error(message), field(std::move(name)) {}

  std::string field;
};

/// A prompt is longer than the context.
class NORMA_EXPORT ContextExceeded : public Error {
 public:
  ContextExceeded(size_t tokens, int limit)
      : Error("the prompt has " + std::to_string(tokens) +
              " tokens, which exceeds the available context size of " + std::to_string(limit)),
        prompt_tokens(tokens),
        context(limit) {}

  size_t prompt_tokens;
  int context;
};

/// Too many requests are waiting.
class NORMA_EXPORT QueueFull : public Error {
 public:
  using Error::Error;
};

/// The caller asked for the work to stop.
class NORMA_EXPORT Interrupted : public Error {
 public:
  Interrupted() : Error("the call was cancelled") {}
};

/// How far a long task has come: in bytes of a file, or in prompts or texts. The last report of a task has
/// `done == total`. A wait has a total of 0.
struct Progress {
  std::string_view task;  ///< Such as "Downloading model.gguf".
  uint64_t done;
  uint64_t total;
};

/// May be empty. An exception that it throws cancels the task and reaches the task's caller.
using ProgressCallback = std::function<void(const Progress&)>;

}  // namespace norma
