#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace norma::cli {

/// All of a file or a pipe, or of stdin for "-". If its end is slow to come, it says what it waits for.
std::string read_input(const std::string& path, size_t most_bytes = SIZE_MAX);

/// False if stdin is closed, or only for writing as under nohup.
bool input_is_readable();

/// Like read_input(), for UTF-8 that a person saved. It comes as_typed().
std::string read_text(const std::string& path, size_t most_bytes = SIZE_MAX);

/// The same for a grammar, a template or the like. Past 64 MiB it is refused, as a pipe may never end.
std::string read_setting(const std::string& path);

/// The same without the line breaks at its end.
std::string read_prompt(const std::string& path);

/// The next line of stdin as such a prompt, or nothing at the end.
std::optional<std::string> read_line();

/// An Error that names `source` unless the text is UTF-8.
std::string checked_utf8(std::string text, std::string_view source);

/// A path as it is typed, or as a terminal pastes a file that is dropped on it: in quotes, or with
/// backslashes.
std::string typed_path(std::string_view text);

/// Reads llama.cpp's escapes: \n, \r, \t, \xHH, and a backslash before itself or a quote. Others stay.
std::string unescaped(std::string_view text);

}  // namespace norma::cli
