#include "base/os/paths.h"

#include <algorithm>
#include <string>

#include "base/ascii.h"
#include "base/environment.h"

namespace norma::os {
namespace {

/// Such as "nul", "Com1.gguf" or "aux .txt".
bool names_device(std::string_view name) {
  std::string stem = in_lower_case(name.substr(0, name.find('.')));
  stem.erase(stem.find_last_not_of(' ') + 1);
  const bool is_port = stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) &&
                       stem[3] >= '0' && stem[3] <= '9';
  return is_port || stem == "con" || stem == "prn" || stem == "aux" || stem == "nul" || stem == "conin$" ||
         stem == "conout$";
}

}  // namespace

std::filesystem::path home_folder() { return environment_value("USERPROFILE"); }

std::filesystem::path caches_folder() { return environment_value("LOCALAPPDATA"); }

std::filesystem::path certificates_file() {
  return {};
}  // libcurl asks Schannel, which has the system's store.

bool is_ordinary_path(std::string_view names) {
  if (names.find_first_of(R"(\:<>"|?*)") != names.npos) return false;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find('/'));
    if (name.ends_with('.') || name.ends_with(' ') || names_device(name))
      return false;  // Those ends are dropped.
    names.remove_prefix(std::min(name.size() + 1, names.size()));
  }
  return true;
}

}  // namespace norma::os
