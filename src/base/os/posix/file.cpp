#include "base/os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/os/paths.h"
#include "base/printable.h"

namespace norma::os {
namespace {

#if defined(__APPLE__)
constexpr int unnamed = 0;
constexpr auto time_written = &stat::st_mtimespec, time_changed = &stat::st_ctimespec;
#else
constexpr int unnamed = O_TMPFILE;
constexpr auto time_written = &stat::st_mtim, time_changed = &stat::st_ctim;
#endif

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

int flags_of(File::Mode mode) {
  switch (mode) {
    case File::Mode::read:
      return O_RDONLY;
    case File::Mode::read_at_once:
      return O_RDONLY | O_NONBLOCK;
    case File::Mode::append:
      return O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW;
    case File::Mode::lock:
      return O_RDWR | O_CREAT | O_NOFOLLOW;
    case File::Mode::create:
      return O_WRONLY | O_CREAT | O_EXCL;
    case File::Mode::create_unnamed:
      return O_WRONLY | unnamed;
  }
  return O_RDONLY;
}

/// macOS refuses to read or write more.
size_t at_once(size_t bytes) { return std::min<size_t>(bytes, INT_MAX); }

int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

}  // namespace

File::File(const std::filesystem::path& path, Mode mode, const std::filesystem::path& name)
    : name_(name.empty() ? path : name),
      descriptor_(past_standard_streams(::open(whole_name(path), flags_of(mode) | O_CLOEXEC, 0666))) {
  if (descriptor_ < 0) fail_to(flags_of(mode) & O_CREAT ? "write" : "open");
}

File::~File() { ::close(descriptor_); }

std::optional<File::Status> File::status() const {
  struct stat found{};
  if (::fstat(descriptor_, &found) != 0) return std::nullopt;
  return Status{.is_regular = S_ISREG(found.st_mode),
                .is_folder = S_ISDIR(found.st_mode),
                .size = static_cast<size_t>(found.st_size),
                .written = nanoseconds(found.*time_written),
                .changed = nanoseconds(found.*time_changed)};
}

size_t File::read_at(size_t offset, std::span<std::byte> to) const {
  return std::max<ssize_t>(::pread(descriptor_, to.data(), at_once(to.size()), static_cast<off_t>(offset)),
                           0);
}

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), at_once(bytes.size()));
    if (written < 0 && errno != EINTR) fail_to("write");
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) fail_to("write");
}

bool File::try_lock() const { return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }

void File::lock() const {
  while (::flock(descriptor_, LOCK_EX) != 0) {
    if (errno != EINTR) fail_to("lock");
  }
}

void File::copy_permissions_of(const std::filesystem::path& other) const {
  struct stat found{};
  if (::stat(other.c_str(), &found) == 0) ::fchmod(descriptor_, (found.st_mode & 0777) | S_IRUSR);
}

void File::fail_to(std::string_view action) const {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot {} '{}': {}", action, name_.string(), cause);
}

bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

}  // namespace norma::os
