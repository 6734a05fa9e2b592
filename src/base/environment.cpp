#include "base/environment.h"

#include "base/error.h"
#include "base/os/paths.h"
#include "base/os/process.h"

namespace norma {

std::string environment_value(const char* name) {
  std::string value = os::variable(name);
  value.erase(value.find_last_not_of(" \t\r\n") + 1);
  return value;
}

std::filesystem::path cache_folder() {
  if (std::string own = environment_value("NORMA_CACHE"); !own.empty()) return own;
  const std::filesystem::path caches = os::caches_folder();
  if (caches.empty()) fail("there is no folder for the cache: set NORMA_CACHE");
  return caches / "norma";
}

}  // namespace norma
