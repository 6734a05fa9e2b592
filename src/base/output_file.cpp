#include "base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "base/error.h"

namespace norma {
namespace {

std::filesystem::path folder_of(const std::filesystem::path& path) { return path.parent_path() / "."; }

std::filesystem::path link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

std::filesystem::path temporary_name_for(const std::filesystem::path& path) {
  return folder_of(path) / fmt::format("norma-{:08x}.tmp", std::random_device{}());
}

std::filesystem::path replaceable(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::symlink_status(path, error);
  if (!status_known(status)) fail("cannot write '{}': {}", path.string(), error.message());
  // A rename would replace the link itself, be it /dev/stdout, and leave its target as it was.
  if (is_symlink(status)) fail("cannot write '{}': it is a symbolic link, so name its target", path.string());
  if (path.empty() || (exists(status) && !is_regular_file(status))) {
    fail("cannot write '{}': it is not a regular file", path.string());
  }
  return path;
}

/// Network and FAT file systems, among others, do not.
bool allows_unnamed_files(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
  if (descriptor < 0) return false;
  const bool can_be_linked = ::access(link_to(descriptor).c_str(), F_OK) == 0;
  ::close(descriptor);
  return can_be_linked;
}

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path)
    : path_(replaceable(path)),
      is_named_(!allows_unnamed_files(folder_of(path))),
      temporary_(is_named_ ? temporary_name_for(path) : folder_of(path)),
      file_(temporary_, O_WRONLY | (is_named_ ? O_CREAT | O_EXCL : O_TMPFILE), path) {
  if (!is_named_) temporary_ = link_to(file_.get());
  // A private file stays private. A file system without modes may refuse.
  if (struct stat earlier = {}; ::stat(path.c_str(), &earlier) == 0)
    ::fchmod(file_.get(), (earlier.st_mode & 0777) | S_IRUSR);
}

OutputFile::~OutputFile() {
  if (is_named_) ::unlink(temporary_.c_str());
}

void OutputFile::commit() {
  file_.sync();
  if (!is_named_) {
    const auto link_as = [&](const std::filesystem::path& name) {
      return ::linkat(AT_FDCWD, temporary_.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (link_as(path_)) return;
    const std::filesystem::path name = temporary_name_for(path_);  // Only a rename can replace a file.
    if (!link_as(name)) file_.fail_to("write");
    temporary_ = name;
    is_named_ = true;
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) file_.fail_to("write");
  is_named_ = false;
}

}  // namespace norma
