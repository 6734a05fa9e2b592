#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

namespace norma::cpu {

/// Work made of tasks that can run in any order, on any thread. Neither function may throw.
class Step {
 public:
  virtual ~Step() = default;

  /// Called on one thread once the steps before are done. Returns the number of tasks.
  virtual int prepare() = 0;
  virtual void run(int first_task, int end_task, int thread) = 0;
};

/// Threads claim ever smaller ranges of a step's tasks, so fast cores do more. Whichever finishes the last
/// task opens the next step. There are no barriers: a thread that holds no task holds nobody up.
class ThreadPool {
 public:
  /// The thread that calls run() is one of them.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  void run(std::span<const std::unique_ptr<Step>> steps);

 private:
  /// Runs tasks until `is_over`. With none to run, it spins for a moment and then sleeps.
  void work_until(int thread, const std::atomic<bool>& is_over);
  bool run_some_tasks(int thread);
  void open_next_step(int thread);
  void wake_sleepers();
  void stop();

  int threads_;
  std::span<const std::unique_ptr<Step>> waiting_;
  Step* current_ = nullptr;
  uint64_t first_ticket_ = 0;  // Of the current step.

  // Every task ever run has a ticket, so the counts never go back.
  alignas(64) std::atomic<uint64_t> opened_ = 0;
  std::atomic<uint64_t> claimed_ = 0;
  std::atomic<uint64_t> done_ = 0;

  alignas(64) std::atomic<bool> finished_ = true;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarms_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace norma::cpu
