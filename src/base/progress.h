#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace norma {

/// How far a long task has come, in bytes. The last report of a task has `done == total`. A wait
/// has a total of 0.
struct Progress {
  std::string_view task;  // Such as "Downloading model.gguf".
  uint64_t done;
  uint64_t total;
};

/// May be empty. An exception that it throws cancels the task and reaches the task's caller.
using ProgressCallback = std::function<void(const Progress&)>;

}  // namespace norma
