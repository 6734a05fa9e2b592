#include "base/os/signals.h"

#include <csignal>

namespace norma::os {

void on_interrupt(void (*handler)(int)) {
  struct sigaction action = {};  // Without SA_RESTART.
  action.sa_handler = handler != nullptr ? handler : SIG_DFL;
  ::sigaction(SIGINT, &action, nullptr);
}

void ignore_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

std::vector<int> stop_signals() { return {SIGTERM, SIGINT}; }

bool is_crash(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGABRT;
}

}  // namespace norma::os
