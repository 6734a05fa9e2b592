#include "base/os/signals.h"

#include <atomic>
#include <csignal>

#include "base/os/windows/win32.h"

namespace norma::os {
namespace {

std::atomic<void (*)(int)> interrupt_handler = nullptr;

/// It runs on a thread of its own.
BOOL WINAPI handle_console_event(DWORD event) {
  const auto handler = interrupt_handler.load();
  if (event != CTRL_C_EVENT || handler == nullptr) return FALSE;
  handler(SIGINT);
  return TRUE;
}

}  // namespace

void on_interrupt(void (*handler)(int)) {
  [[maybe_unused]] static const BOOL is_added = ::SetConsoleCtrlHandler(handle_console_event, TRUE);
  interrupt_handler = handler;
}

void ignore_broken_pipes() {}  // They raise no signal.

std::vector<int> stop_signals() { return {SIGINT, SIGBREAK}; }

bool is_crash(int signal) {
  return signal == SIGSEGV || signal == SIGILL || signal == SIGFPE || signal == SIGABRT;
}

}  // namespace norma::os
