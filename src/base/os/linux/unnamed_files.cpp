#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/file.h"

namespace norma::os {
namespace {

std::filesystem::path link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

}  // namespace

std::filesystem::path File::private_path() const { return link_to(descriptor_); }

bool File::link_as(const std::filesystem::path& path) const {
  return ::linkat(AT_FDCWD, private_path().c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool allows_unnamed_files(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
  if (descriptor < 0) return false;
  const bool can_be_linked = ::access(link_to(descriptor).c_str(), F_OK) == 0;
  ::close(descriptor);
  return can_be_linked;
}

}  // namespace norma::os
