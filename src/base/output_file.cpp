#include "base/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "base/error.h"

namespace norma {
namespace {

std::filesystem::path temporary_name_for(const std::filesystem::path& path) {
  std::error_code unreadable;  // Left for the attempt to create the file to report.
  const auto status = std::filesystem::status(path, unreadable);
  if (exists(status) && !is_regular_file(status)) {
    fail("cannot write '{}': it is not a regular file", path.string());
  }
  return fmt::format("{}.{:08x}.tmp", path.string(), std::random_device{}());
}

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path)
    : path_(path),
      temporary_(temporary_name_for(path)),
      file_(temporary_, O_WRONLY | O_CREAT | O_EXCL, path) {}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::commit() {
  file_.sync();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) file_.fail_to("write");
  temporary_.clear();
}

}  // namespace norma
