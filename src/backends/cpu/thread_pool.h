#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

namespace norma::cpu {

/// Work made of tasks that can run in any order, on any thread. No function may throw.
class Step {
 public:
  virtual ~Step() = default;

  /// Called on one thread once the steps before are done. Returns the number of tasks.
  virtual int prepare() = 0;
  virtual void run(int first_task, int end_task, int thread) = 0;

  /// Tasks run best in aligned groups of this many.
  virtual int grain() const { return 1; }
};

/// Each thread starts with an equal share of a step's tasks, and goes through it in order, which keeps its
/// reads of memory in long streams. It then takes from the ends of the others' shares, so fast cores do more.
/// Whichever finishes last opens the next step. There are no barriers: a thread that holds no task holds
/// nobody up.
class ThreadPool {
 public:
  /// The thread that calls run() is one of them.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Callers on several threads take turns, in the order of their coming.
  void run(std::span<const std::unique_ptr<Step>> steps);

 private:
  struct alignas(8) Range {
    int first = 0;
    int end = 0;

    int size() const { return end - first; }
  };

  struct alignas(64) Share {
    std::atomic<Range> tasks;
    std::atomic<int> processor = -1;  // Where the thread was last seen.
  };

  void work_until(int thread, const std::atomic<bool>& is_over);
  void run_tasks(int thread);
  Range take_first(Share& share);
  Range take_last(Share& share);
  void open_next_step(int thread);

  /// Spins for a moment, and then sleeps.
  void wait_for_news(int thread, int last_news);
  void announce();
  void keep_apart(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::atomic<int> next_ticket_ = 0;
  std::atomic<int> turn_ = 0;

  alignas(64) std::span<const std::unique_ptr<Step>> waiting_;
  Step* current_ = nullptr;
  std::atomic<int> grain_ = 1;
  std::atomic<int> unfinished_ = 0;
  std::atomic<int> news_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> finished_ = true;
  std::atomic<bool> stopping_ = false;
};

}  // namespace norma::cpu
