#include "base/os/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cstdio>

namespace norma::os {

std::filesystem::path path_of_standard_input() { return "/dev/stdin"; }

std::string_view null_device() { return "/dev/null"; }

bool names_standard_input(std::string_view path) { return path == "/dev/stdin" || path == "/dev/fd/0"; }

bool is_terminal(int descriptor) { return ::isatty(descriptor) != 0; }

bool is_readable(int descriptor) {
  const int mode = ::fcntl(descriptor, F_GETFL);
  return mode != -1 && (mode & O_ACCMODE) != O_WRONLY;
}

bool is_ready_within(int descriptor, int milliseconds) {
  pollfd input{.fd = descriptor, .events = POLLIN};
  return ::poll(&input, 1, milliseconds) != 0;
}

std::optional<size_t> read_some(int descriptor, std::span<char> to) {
  const ssize_t count = ::read(descriptor, to.data(), to.size());
  if (count < 0) return std::nullopt;
  return count;
}

bool write_all(int descriptor, std::string_view text) {
  std::FILE* stream = descriptor == standard_error ? stderr : stdout;
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

}  // namespace norma::os
