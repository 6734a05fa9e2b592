#include "base/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/printable.h"

namespace norma {
namespace {

/// The system would stop reading at a NUL, and open another file.
const char* whole_name(const std::filesystem::path& path) {
  if (path.native().find('\0') != std::string::npos)
    fail("the path '{}' holds a NUL", printable(path.native()));
  return path.c_str();
}

/// In place of a standard stream that is closed, a file would be read as input or have messages written into
/// it.
int past_standard_streams(int number) {
  if (number < 0 || number > STDERR_FILENO) return number;
  const int moved = ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(number);
  return moved;
}

}  // namespace

Descriptor::Descriptor(const std::filesystem::path& path, int flags, const std::filesystem::path& name)
    : name_(name.empty() ? path : name),
      number_(past_standard_streams(::open(whole_name(path), flags | O_CLOEXEC, 0666))) {
  if (number_ < 0) fail_to(flags & O_CREAT ? "write" : "open");
}

Descriptor::~Descriptor() { ::close(number_); }

void Descriptor::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to("write");
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void Descriptor::sync() const {
  if (::fsync(number_) != 0) fail_to("write");
}

void Descriptor::fail_to(std::string_view action) const {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot {} '{}': {}", action, name_.string(), cause);
}

}  // namespace norma
