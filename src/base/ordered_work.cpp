#include "base/ordered_work.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace norma {
namespace {

std::exception_ptr failure_of(const TaskStep& step, int64_t task, int thread) {
  try {
    step(task, thread);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

void work_in_order(int64_t count, int threads, const TaskStep& make, const TaskStep& use) {
  std::atomic<int64_t> claimed = 0;
  std::mutex mutex;
  std::condition_variable turn_passed;
  int64_t turn = 0;
  std::exception_ptr failure;

  const auto work = [&](int thread) {
    for (int64_t task = claimed++; task < count; task = claimed++) {
      const std::exception_ptr unmade = failure_of(make, task, thread);
      std::unique_lock lock(mutex);
      turn_passed.wait(lock, [&] { return turn == task || failure; });
      if (failure) return;
      failure = unmade ? unmade : failure_of(use, task, thread);
      ++turn;
      turn_passed.notify_all();
      if (failure) return;
    }
  };
  {
    std::vector<std::jthread> others;
    for (int thread = 1; thread < std::min<int64_t>(threads, count); ++thread)
      others.emplace_back(work, thread);
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace norma
