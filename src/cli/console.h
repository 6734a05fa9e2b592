#pragma once

#include <string>
#include <string_view>

#include "base/progress.h"

namespace norma::cli {

/// Writes to stdout at once. A full disk is an Error.
void write_answer(std::string_view text);

/// Writes a line to stderr, in place of any progress bar.
void report(std::string_view line);

/// Draws a bar on a terminal, and elsewhere writes a line at each tenth.
ProgressCallback progress_bar();

/// All of a file or a pipe, or of stdin for "-".
std::string read_input(const std::string& path);

}  // namespace norma::cli
