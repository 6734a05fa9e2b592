#include "base/os/threads.h"

#include <pthread.h>

namespace norma::os {

void wait_while(const std::atomic<int>& value, int old) { value.wait(old); }

void wake_all(std::atomic<int>& value) { value.notify_all(); }

void with_deep_stack(const std::function<void()>& work) {
  constexpr size_t enough = 2 << 20;
  constexpr size_t plenty = 8 << 20;
  const auto run = [](void* function) -> void* {
    (*static_cast<const std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  size_t usual = 0;
  pthread_t deeper;
  const bool has_started =
      ::pthread_attr_getstacksize(&attributes, &usual) == 0 && usual < enough &&
      ::pthread_attr_setstacksize(&attributes, plenty) == 0 &&
      ::pthread_create(&deeper, &attributes, run, const_cast<std::function<void()>*>(&work)) == 0;
  ::pthread_attr_destroy(&attributes);
  if (!has_started) return work();
  ::pthread_join(deeper, nullptr);
}

Uncancellable::Uncancellable() { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }

Uncancellable::~Uncancellable() { ::pthread_setcancelstate(before_, nullptr); }

}  // namespace norma::os
