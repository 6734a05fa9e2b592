#pragma once

// The files of settings that the server reads. As in a shell, a comment starts only where a word does.

#include <string>
#include <vector>

#include "cli/flags/flags.h"

namespace norma::cli {

/// A section of llama-server's INI file of presets. That for all models is called "*".
struct PresetSection {
  std::string name;
  std::vector<std::string> words = {};  ///< The arguments that its keys stand for.
  bool loads_at_start = false;
};

/// The first section is "*", which also has any keys that come before a heading.
std::vector<PresetSection> read_presets(const std::string& path, const Flags& known);

/// One key a line.
std::vector<std::string> read_api_keys(const std::string& path);

}  // namespace norma::cli
