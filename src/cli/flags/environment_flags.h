#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags/flags.h"

namespace norma::cli {

/// The arguments that llama.cpp's variables stand for. LLAMA_ARG_CTX_SIZE=8 is --ctx-size 8. `known` tells
/// which take a value.
std::vector<std::string> flags_in_environment(const Flags& known);

/// Whether a setting is on or off, in either case. Nothing if it is empty, and an Error for any other word.
std::optional<bool> switch_of_setting(std::string_view key, std::string_view value);

/// Adds the arguments for one setting. `key` is such a variable, or a flag without its dashes.
void add_setting(std::vector<std::string>& words, const Flags& known, std::string_view key,
                 const std::string& value);

}  // namespace norma::cli
