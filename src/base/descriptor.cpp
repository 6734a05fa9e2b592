#include "base/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace norma {

Descriptor::Descriptor(const std::filesystem::path& path, int flags, const std::filesystem::path& name)
    : name_(name.empty() ? path : name), number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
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
