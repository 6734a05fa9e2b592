#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "base/error.h"
#include "base/os/file.h"

namespace norma::server {

/// Since 1970, or nothing if the file does not open. MinGW's last_write_time() has only whole seconds.
inline std::optional<std::chrono::nanoseconds> time_written(const std::filesystem::path& path) try {
  const auto status = os::File(path, os::File::Mode::read_at_once).status();
  return status ? std::optional(std::chrono::nanoseconds(status->written)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace norma::server
