#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "base/error.h"

namespace norma::cpu {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether `is_ready` came true within about the time that sampling a token takes.
bool spin_until(auto is_ready) {
  constexpr int spins_between_yields = 256;
  constexpr std::chrono::milliseconds patience(2);
  const auto start = std::chrono::steady_clock::now();
  while (std::chrono::steady_clock::now() - start < patience) {
    for (int spin = 0; spin < spins_between_yields; ++spin) {
      if (is_ready()) return true;
      relax();
    }
    std::this_thread::yield();  // The thread that we wait for may need this core.
  }
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { work_until(thread, stopping_); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  wake_sleepers();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(std::span<const std::unique_ptr<Step>> steps) {
  waiting_ = steps;
  finished_ = false;
  open_next_step(0);
  work_until(0, finished_);
}

void ThreadPool::work_until(int thread, const std::atomic<bool>& is_over) {
  const auto has_news = [&] { return claimed_ < opened_ || is_over; };
  while (!is_over) {
    if (run_some_tasks(thread) || spin_until(has_news)) continue;
    ++sleepers_;
    const int alarms = alarms_;
    if (!has_news()) alarms_.wait(alarms);
    --sleepers_;
  }
}

bool ThreadPool::run_some_tasks(int thread) {
  uint64_t first = claimed_;
  const uint64_t end = opened_;
  if (first >= end) return false;
  const uint64_t count = threads_ == 1 ? end - first : std::max<uint64_t>(1, (end - first) / (2 * threads_));
  if (claimed_.compare_exchange_weak(first, first + count)) {
    const auto task = static_cast<int>(first - first_ticket_);
    current_->run(task, task + static_cast<int>(count), thread);
    if ((done_ += count) == end) open_next_step(thread);
  }
  return true;
}

void ThreadPool::open_next_step(int thread) {
  while (!waiting_.empty()) {
    current_ = waiting_.front().get();
    waiting_ = waiting_.subspan(1);
    const int tasks = current_->prepare();
    if (tasks == 1) current_->run(0, 1, thread);
    if (tasks <= 1) continue;
    first_ticket_ = opened_;
    opened_ += tasks;
    return wake_sleepers();
  }
  finished_ = true;
  wake_sleepers();
}

void ThreadPool::wake_sleepers() {
  if (sleepers_ == 0) return;
  ++alarms_;
  alarms_.notify_all();
}

}  // namespace norma::cpu
