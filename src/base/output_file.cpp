#include "base/output_file.h"

#include <random>

#include "base/error.h"
#include "base/os/paths.h"

namespace norma {
namespace {

std::filesystem::path folder_of(const std::filesystem::path& path) { return path.parent_path() / "."; }

std::filesystem::path temporary_name_for(const std::filesystem::path& path) {
  return folder_of(path) / fmt::format("norma-{:08x}.tmp", std::random_device{}());
}

std::filesystem::path replaceable(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::symlink_status(path, error);
  if (!status_known(status)) fail("cannot write '{}': {}", path.string(), error.message());
  // A rename would replace the link itself, be it /dev/stdout, and leave its target as it was.
  if (os::is_link(path)) fail("cannot write '{}': it is a symbolic link, so name its target", path.string());
  if (path.empty() || (exists(status) && !is_regular_file(status))) {
    fail("cannot write '{}': it is not a regular file", path.string());
  }
  return path;
}

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path)
    : path_(replaceable(path)),
      is_named_(!os::allows_unnamed_files(folder_of(path))),
      temporary_(is_named_ ? temporary_name_for(path) : folder_of(path)),
      file_(temporary_, is_named_ ? os::File::Mode::create : os::File::Mode::create_unnamed, path) {
  if (!is_named_) temporary_ = file_.private_path();
  file_.copy_permissions_of(path);  // A private file stays private.
}

OutputFile::~OutputFile() {
  std::error_code ignored;
  if (is_named_) std::filesystem::remove(temporary_, ignored);
}

void OutputFile::commit() {
  file_.sync();
  if (!is_named_) {
    if (file_.link_as(path_)) return;
    const std::filesystem::path name = temporary_name_for(path_);  // Only a rename can replace a file.
    if (!file_.link_as(name)) file_.fail_to("write");
    temporary_ = name;
    is_named_ = true;
  }
  if (!os::rename_file(temporary_, path_)) file_.fail_to("write");
  is_named_ = false;
}

}  // namespace norma
