#include "base/os/modules.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.h"

namespace norma::os {

void* module_function(std::string_view module, const char* name) {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string file = fmt::format("{}.so", module);
  const std::filesystem::path path =
      exists(folder / file) ? folder / file : folder.parent_path() / "lib/norma" / file;
  void* const loaded = ::dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* const function = loaded != nullptr ? ::dlsym(loaded, name) : nullptr;
  if (function == nullptr) fail("{} cannot be loaded: {}", file, ::dlerror());
  return function;
}

}  // namespace norma::os
