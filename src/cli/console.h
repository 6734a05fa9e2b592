#pragma once

#include <string_view>

#include "norma/basics.h"

namespace norma::cli {

/// Writes to stdout at once. A full disk is an Error.
void write_answer(std::string_view text);

/// Writes a line to stderr, in place of any progress bar.
void report(std::string_view line);

/// Draws a bar on a terminal, and elsewhere writes a line at each tenth.
ProgressCallback progress_bar();

}  // namespace norma::cli
