#pragma once

// The standard streams, and reading from whatever may keep a reader waiting.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

namespace norma::os {

/// Descriptors, like a File's.
inline constexpr int standard_input = 0;
inline constexpr int standard_output = 1;
inline constexpr int standard_error = 2;

/// Empty if no name leads to it.
std::filesystem::path path_of_standard_input();

/// What a shell redirects from, for no input.
std::string_view null_device();

bool names_standard_input(std::string_view path);

bool is_terminal(int descriptor);

/// False if it is closed, or only for writing.
bool is_readable(int descriptor);

/// Whether there is something to read, or the end has come, within that time. -1 is for ever.
bool is_ready_within(int descriptor, int milliseconds);

/// The count of bytes, which is 0 at the end. On failure there is none, and errno has the cause.
std::optional<size_t> read_some(int descriptor, std::span<char> to);

/// To standard_output or standard_error, at once. On failure it is false, and errno has the cause.
bool write_all(int descriptor, std::string_view text);

}  // namespace norma::os
