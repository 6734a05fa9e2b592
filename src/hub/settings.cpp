#include <algorithm>
#include <cctype>
#include <fstream>
#include <initializer_list>
#include <utility>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/os/paths.h"
#include "hub/hub.h"

namespace norma::hub {
namespace {

namespace fs = std::filesystem;

/// The first of these variables that is set.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment_value(name); !value.empty()) return value;
  }
  return "";
}

bool is_true(const std::string& value) {
  const std::string word = in_lower_case(value);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

/// Expands "~", "$NAME" and "${NAME}", which are left as they are where no shell sets the variable.
fs::path path_in(const char* name) {
  std::string path = environment_value(name);
  if (path == "~" || path.starts_with("~/")) {
    if (const fs::path home = os::home_folder(); !home.empty()) path.replace(0, 1, home.string());
  }
  for (size_t at = path.find('$'); at != path.npos; at = path.find('$', at)) {
    const bool has_braces = path[at + 1] == '{';
    const size_t start = at + 1 + has_braces;
    size_t end = start;
    while (std::isalnum(static_cast<unsigned char>(path[end])) || path[end] == '_') ++end;
    const std::string value = environment_value(path.substr(start, end - start).c_str());
    if (!value.empty()) path.replace(at, end + has_braces - at, value);
    at += std::max<size_t>(value.size(), 1);
  }
  return path;
}

fs::path under_home(const fs::path& path) {
  const fs::path home = os::home_folder();
  return home.empty() ? home : home / path;
}

/// What the variable names, or else `name` in huggingface_hub's folder.
fs::path huggingface_path(const char* variable, const fs::path& name) {
  if (fs::path path = path_in(variable); !path.empty()) return path;
  if (const fs::path home = path_in("HF_HOME"); !home.empty()) return home / name;
  if (const fs::path caches = path_in("XDG_CACHE_HOME"); !caches.empty())
    return caches / "huggingface" / name;
  return under_home(".cache/huggingface" / name);
}

/// Where `hf auth login` keeps the token.
fs::path token_file() { return huggingface_path("HF_TOKEN_PATH", "token"); }

/// The user's own, or else that of the system's service.
fs::path find_ollama_store() {
  if (fs::path path = path_in("OLLAMA_MODELS"); !path.empty()) return path;
  const fs::path own = under_home(".ollama/models");
  std::error_code missing;
  return is_directory(own / "manifests", missing) ? own : "/usr/share/ollama/.ollama/models";
}

void find_token(Settings& settings) {
  if (is_true(environment_value("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) {
    settings.token_source = "HF_HUB_DISABLE_IMPLICIT_TOKEN";
    return;
  }
  const auto take = [&](std::string token, const std::string& source) {
    // Line breaks and a byte-order mark are no part of a token, and may not reach a header.
    std::erase_if(token, [](unsigned char c) { return c <= ' ' || c > '~'; });
    if (!settings.token.empty() || token.empty()) return;
    settings.token = token;
    settings.token_source = source;
  };
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) take(environment_value(name), name);
  if (!settings.token.empty()) return;
  std::string stored;
  std::getline(std::ifstream(token_file()), stored, '\0');
  take(stored, token_file().string());
}

Certificates find_certificates() {
  Certificates certificates{variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
                            environment_value("SSL_CERT_DIR")};
  if (std::error_code missing; is_directory(certificates.file, missing)) {
    certificates.folder = std::exchange(certificates.file, {});
  }
  // Where libcurl would look is fixed when it is built, perhaps on another kind of Linux.
  if (certificates.file.empty() && certificates.folder.empty()) certificates.file = os::certificates_file();
  return certificates;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings{cache_folder()};
  if (const std::string endpoint = environment_value("HF_ENDPOINT"); !endpoint.empty()) {
    settings.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  }
  find_token(settings);
  settings.certificates = find_certificates();
  settings.offline = is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  settings.huggingface_cache = huggingface_path("HF_HUB_CACHE", "hub");
  settings.ollama_store = find_ollama_store();
  return settings;
}

}  // namespace norma::hub
