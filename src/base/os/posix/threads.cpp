#include "base/os/threads.h"

#include <pthread.h>

namespace norma::os {

void wait_while(const std::atomic<int>& value, int old) { value.wait(old); }

void wake_all(std::atomic<int>& value) { value.notify_all(); }

Uncancellable::Uncancellable() { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }

Uncancellable::~Uncancellable() { ::pthread_setcancelstate(before_, nullptr); }

}  // namespace norma::os
