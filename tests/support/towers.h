#pragma once

// The tiny image towers that tools/towers records.

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

namespace norma::testing {

inline std::filesystem::path towers_folder() { return std::filesystem::path(NORMA_TESTS_DIR) / "towers"; }

inline std::vector<std::string> tower_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(towers_folder()))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

}  // namespace norma::testing
