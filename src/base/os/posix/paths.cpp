#include "base/os/paths.h"

#include <unistd.h>

#include "base/environment.h"

namespace norma::os {

std::filesystem::path home_folder() { return environment_value("HOME"); }

std::filesystem::path caches_folder() {
  if (std::filesystem::path named = environment_value("XDG_CACHE_HOME"); named.is_absolute()) return named;
#if defined(__APPLE__)
  constexpr const char* usual = "Library/Caches";
#else
  constexpr const char* usual = ".cache";
#endif
  const std::filesystem::path home = home_folder();
  return home.empty() ? home : home / usual;
}

std::filesystem::path certificates_file() {
  // Those of Debian and Arch, Fedora, SUSE, and Alpine and macOS.
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(file, R_OK) == 0) return file;
  }
  return {};
}

bool is_link(const std::filesystem::path& path) {
  std::error_code missing;
  return is_symlink(path, missing);
}

bool is_ordinary_path(std::string_view /*names*/) { return true; }

}  // namespace norma::os
