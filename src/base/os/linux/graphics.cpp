#include "base/os/graphics.h"

#include <dlfcn.h>
#include <unistd.h>

#include <initializer_list>

namespace norma::os {

bool may_have_gpu() {
  // Those of the kernel's own drivers, NVIDIA's, WSL's, Arm's and Qualcomm's.
  for (const char* node : {"/dev/dri", "/dev/nvidiactl", "/dev/dxg", "/dev/mali0", "/dev/kgsl-3d0"}) {
    if (::access(node, F_OK) == 0) return true;
  }
  return false;
}

void* vulkan_function(const char* name) {
  static void* const loader = ::dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  return loader != nullptr ? ::dlsym(loader, name) : nullptr;
}

}  // namespace norma::os
