#include "base/os/graphics.h"

#include "base/os/windows/win32.h"

namespace norma::os {
namespace {

/// A GPU's driver installs it. The working folder is not searched.
HMODULE vulkan_loader() {
  static const HMODULE loader = ::LoadLibraryExW(L"vulkan-1.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return loader;
}

}  // namespace

bool may_have_gpu() { return vulkan_loader() != nullptr; }

void* vulkan_function(const char* name) {
  return vulkan_loader() != nullptr ? reinterpret_cast<void*>(::GetProcAddress(vulkan_loader(), name))
                                    : nullptr;
}

}  // namespace norma::os
