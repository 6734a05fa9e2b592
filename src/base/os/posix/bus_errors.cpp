// Nothing here takes a lock, which a signal or a fork could find held.

#include "base/os/bus_errors.h"

#include <sys/mman.h>
#include <unistd.h>

#if defined(__linux__)
#include <sys/syscall.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/os/guard_list.h"

namespace norma::os {

namespace {

using Action = struct sigaction;

bool zero_mapping_at(const void* address) {
  GuardedMapping::Entry* entry = guard_of(address);
  if (entry == nullptr) return false;
  entry->has_faulted = true;
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
#if defined(__linux__)  // The sanitizers' mmap() is not safe in a handler.
  return ::syscall(SYS_mmap, entry->start.load(), entry->size.load(), PROT_READ, flags, -1, 0L) != -1;
#else
  return ::mmap(entry->start, entry->size, PROT_READ, flags, -1, 0) != MAP_FAILED;
#endif
}

/// And not sent by a process, for which Linux has codes below 1 and macOS has large ones.
bool is_fault(const siginfo_t& info) {
  return info.si_code > 0 && info.si_code != SI_USER && info.si_code != SI_QUEUE;
}

/// Does what the system would have done under `action`.
void pass_on(const Action& action, siginfo_t* info, void* context) {
  if (action.sa_handler == SIG_IGN && !is_fault(*info)) return;
  const bool is_fatal = action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN;
  if (is_fatal || (action.sa_flags & SA_RESETHAND) != 0) std::signal(SIGBUS, SIG_DFL);
  if (is_fatal) {
    std::raise(SIGBUS);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(SIGBUS, info, context);
  } else {
    action.sa_handler(SIGBUS);
  }
}

/// A host's handler may pass signals on to one of ours that it displaced. So each that we displace gets a
/// handler of its own, and no chain is a loop.
constexpr size_t most_displaced = 16;
std::array<std::atomic<const Action*>, most_displaced> displaced;

template <size_t index>
void handle_bus_error(int, siginfo_t* info, void* context) {
  const int error = errno;
  const bool is_ours = is_fault(*info) && zero_mapping_at(info->si_addr);
  errno = error;
  if (!is_ours) pass_on(*displaced[index], info, context);
}

constexpr auto handlers = []<size_t... index>(std::index_sequence<index...>) {
  return std::array{&handle_bus_error<index>...};
}(std::make_index_sequence<most_displaced>());

/// The place of `action` among the displaced, or most_displaced if there is no room.
size_t place_of(const Action& action) {
  for (size_t index = 0; index < most_displaced; ++index) {
    const Action* known = displaced[index];
    if (known == nullptr) {
      const auto* copy = new Action(action);
      if (displaced[index].compare_exchange_strong(known, copy)) return index;
      delete copy;
    }
    if (known->sa_handler == action.sa_handler && known->sa_flags == action.sa_flags) return index;
  }
  return most_displaced;
}

/// `how` is SIG_BLOCK or SIG_UNBLOCK. Returns whether they were blocked.
bool mask_bus_errors(int how) {
  sigset_t bus;
  sigset_t before;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  ::pthread_sigmask(how, &bus, &before);
  return sigismember(&before, SIGBUS) == 1;
}

}  // namespace

void handle_bus_errors_first() {
  Action action{};
  ::sigaction(SIGBUS, nullptr, &action);
  if (std::ranges::find(handlers, action.sa_sigaction) != handlers.end()) return;
  const size_t place = place_of(action);
  if (place == most_displaced) return;
  action.sa_sigaction = handlers[place];  // The mask stays that of the handler which may be called.
  action.sa_flags = (action.sa_flags & (SA_NODEFER | SA_RESTART)) | SA_SIGINFO | SA_ONSTACK;
  ::sigaction(SIGBUS, &action, nullptr);
}

BusErrorScope::BusErrorScope() : was_blocked_(mask_bus_errors(SIG_UNBLOCK)) { handle_bus_errors_first(); }

BusErrorScope::~BusErrorScope() {
  if (was_blocked_) mask_bus_errors(SIG_BLOCK);
}

}  // namespace norma::os
