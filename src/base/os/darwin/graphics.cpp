#include "base/os/graphics.h"

#include <dlfcn.h>

#include <initializer_list>

namespace norma::os {
namespace {

/// The last is where Homebrew puts it, which the system does not search.
void* open_loader() {
  for (const char* name :
       {"libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib"}) {
    if (void* loader = ::dlopen(name, RTLD_NOW | RTLD_LOCAL)) return loader;
  }
  return nullptr;
}

}  // namespace

bool may_have_gpu() { return true; }

void* vulkan_function(const char* name) {
  static void* const loader = open_loader();
  return loader != nullptr ? ::dlsym(loader, name) : nullptr;
}

}  // namespace norma::os
