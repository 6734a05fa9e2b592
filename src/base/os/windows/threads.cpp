#include "base/os/threads.h"

#include "base/os/windows/win32.h"

namespace norma::os {

void wait_while(const std::atomic<int>& value, int old) {
  while (value == old) ::WaitOnAddress(const_cast<std::atomic<int>*>(&value), &old, sizeof old, INFINITE);
}

void wake_all(std::atomic<int>& value) { ::WakeByAddressAll(&value); }

/// Every thread's stack is as large as the program's header says.
void with_deep_stack(const std::function<void()>& work) { work(); }

// Windows cancels no thread.
Uncancellable::Uncancellable() = default;
Uncancellable::~Uncancellable() = default;

}  // namespace norma::os
