#include "base/os/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

namespace norma::os {
namespace {

/// Time is counted in these, so that none passes while the process is stopped or the machine sleeps.
constexpr std::chrono::milliseconds tick{10};

[[noreturn]] void fail_to_start(int error) { throw std::system_error(error, std::generic_category()); }

}  // namespace

std::vector<std::string> start_command(int count, char** words) { return {words + 1, words + count}; }

std::filesystem::path program_file() { return "/proc/self/exe"; }

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::optional<std::filesystem::path> loaded_library(const char* name) {
  void* library = ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return std::nullopt;
  link_map* map = nullptr;
  const bool is_known = ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0;
  std::filesystem::path path = is_known ? map->l_name : "";
  ::dlclose(library);
  return path;
}

void end_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

Child::Owned::~Owned() {
  if (number >= 0) ::close(number);
}

Child::Child(std::string name, std::string_view program) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) fail_to_start(errno);
  Owned written;
  output_.number = ends[0];
  written.number = ends[1];
  Owned image;
  image.number = ::memfd_create(name.c_str(), MFD_CLOEXEC);
  if (image.number < 0) fail_to_start(errno);
  if (::write(image.number, program.data(), program.size()) != std::ssize(program)) fail_to_start(ENOMEM);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, image.number, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, written.number, STDOUT_FILENO);
  char* arguments[] = {name.data(), nullptr};
  const int error = ::posix_spawn(&id_, "/proc/self/fd/0", &actions, nullptr, arguments, environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_to_start(error);
}

Child::~Child() {
  if (!has_ended()) ::kill(id_, SIGKILL);
  for (std::chrono::milliseconds left{10'000}; left.count() > 0 && !has_ended(); left -= tick)
    std::this_thread::sleep_for(tick);
}

bool Child::has_ended() {
  // A host that reaps its children itself may have taken the status.
  if (!has_ended_) has_ended_ = ::waitpid(id_, &status_, WNOHANG) != 0;
  return has_ended_;
}

int Child::signal() const { return WIFSIGNALED(status_) ? WTERMSIG(status_) : 0; }

std::optional<std::string> Child::next_line(std::chrono::milliseconds patience) {
  while (unread_.find('\n') == std::string::npos) {
    const bool had_ended = has_ended();
    if (read_more()) continue;
    patience -= tick;
    if (had_ended || patience.count() < 0) return std::nullopt;
    std::this_thread::sleep_for(tick);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

bool Child::read_more() {
  pollfd ready{output_.number, POLLIN};
  char bytes[256];
  const ssize_t count = ::poll(&ready, 1, 0) > 0 ? ::read(ready.fd, bytes, sizeof bytes) : 0;
  if (count > 0) unread_.append(bytes, count);
  return count > 0;
}

}  // namespace norma::os
