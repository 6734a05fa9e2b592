#pragma once

#include <atomic>
#include <bitset>
#include <functional>

#if defined(__GLIBCXX__)
#include <cxxabi.h>
#endif

namespace norma::os {

/// The one that runs this thread just now, or -1.
int current_processor();

using Processors = std::bitset<1024>;

/// Moves this thread off the processors that are `taken`, and leaves it free to move again. False, with
/// nothing done, if it may use fewer than `threads` processors.
bool move_off(const Processors& taken, int threads);

/// Like value.wait() and value.notify_all(), which in g++ 12 can lose a notice where there are no futexes.
void wait_while(const std::atomic<int>& value, int old);
void wake_all(std::atomic<int>& value);

/// For the body of a thread that follows templates, grammars or schemas, whose limits on nesting count on
/// a megabyte of stack. Where new threads have less, as on macOS, `work` runs on another that this waits for.
void with_deep_stack(const std::function<void()>& work);

/// While it lives, another thread's request to cancel this one is put off.
class Uncancellable {
 public:
  Uncancellable();
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable();

 private:
  int before_ = 0;
};

/// What unwinds the stack of a thread that exits, where an exception does that. It must be thrown again.
#if defined(__GLIBCXX__)
using ThreadExit = abi::__forced_unwind;
#else
struct ThreadExit {};
#endif

}  // namespace norma::os
