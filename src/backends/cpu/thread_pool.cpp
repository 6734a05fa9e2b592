#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/os/threads.h"

namespace norma::cpu {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { work_until(thread, stopping_); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", threads, error.what());
  } catch (...) {
    stop();  // Destroying a running thread would end the process.
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  announce();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(std::span<const std::unique_ptr<Step>> steps) {
  const int ticket = next_ticket_++;
  for (int turn = turn_; turn != ticket; turn = turn_) os::wait_while(turn_, turn);
  waiting_ = steps;
  finished_ = false;
  keep_apart(0);
  open_next_step(0);
  work_until(0, finished_);
  ++turn_;
  os::wake_all(turn_);
}

void ThreadPool::work_until(int thread, const std::atomic<bool>& is_over) {
  for (int news = news_; !is_over; news = news_) {
    run_tasks(thread);
    wait_for_news(thread, news);
  }
}

void ThreadPool::run_tasks(int thread) {
  int done = 0;
  for (size_t i = 0; i < shares_.size(); ++i) {
    Share& share = shares_[(thread + i) % shares_.size()];
    while (true) {
      const Range tasks = i == 0 ? take_first(share) : take_last(share);
      if (tasks.size() <= 0) break;
      current_->run(tasks.first, tasks.end, thread);
      done += tasks.size();
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) open_next_step(thread);
}

ThreadPool::Range ThreadPool::take_first(Share& share) {
  for (Range left = share.tasks; left.size() > 0;) {
    const int grain = grain_;
    const int cut = std::min(left.end, ((left.first + left.size() / 4) / grain + 1) * grain);
    if (share.tasks.compare_exchange_weak(left, {cut, left.end})) return {left.first, cut};
  }
  return {};
}

ThreadPool::Range ThreadPool::take_last(Share& share) {
  for (Range left = share.tasks; left.size() > 0;) {
    const int grain = grain_;
    const int wanted = std::max(1, left.size() / (1 + static_cast<int>(shares_.size())));
    const int cut =
        wanted < grain ? left.end - std::max(1, left.size() / 2) : (left.end - wanted) / grain * grain;
    if (share.tasks.compare_exchange_weak(left, {left.first, cut})) return {cut, left.end};
  }
  return {};
}

void ThreadPool::open_next_step(int thread) {
  while (!waiting_.empty()) {
    current_ = waiting_.front().get();
    waiting_ = waiting_.subspan(1);
    const int tasks = current_->prepare();
    if (tasks == 1) current_->run(0, 1, thread);
    if (tasks <= 1) continue;

    grain_ = current_->grain();
    unfinished_ = tasks;
    const auto threads = std::ssize(shares_);
    const int unit = tasks >= 8 * threads * grain_ ? grain_.load() : 1;
    const auto boundary = [=](int64_t i) {
      return i == threads ? tasks : static_cast<int>(tasks * i / threads) / unit * unit;
    };
    for (int i = 0; i < threads; ++i) {
      if (boundary(i) < boundary(i + 1)) shares_[i].tasks = Range{boundary(i), boundary(i + 1)};
    }
    return announce();
  }
  finished_ = true;
  announce();
}

void ThreadPool::announce() {
  ++news_;
  if (sleepers_ > 0) os::wake_all(news_);
}

void ThreadPool::wait_for_news(int thread, int last_news) {
  constexpr int spins_between_yields = 256;
  constexpr std::chrono::milliseconds patience(2);  // Longer than it takes to sample a token.
  const auto start = std::chrono::steady_clock::now();
  while (std::chrono::steady_clock::now() - start < patience) {
    for (int spin = 0; spin < spins_between_yields; ++spin) {
      if (news_ != last_news) return;
      relax();
    }
    keep_apart(thread);
    std::this_thread::yield();  // The thread that we wait for may need this core.
  }
  ++sleepers_;
  os::wait_while(news_, last_news);
  --sleepers_;
  keep_apart(thread);
}

/// Linux may wake a thread on its waker's processor, and leave both there for seconds while others idle. A
/// worker that finds itself so moves once, and is then free again.
void ThreadPool::keep_apart(int thread) {
  const int here = os::current_processor();
  if (shares_[thread].processor != here) shares_[thread].processor = here;
  if (thread == 0 ||
      std::ranges::count(shares_, here, [](const Share& share) { return share.processor.load(); }) < 2)
    return;

  os::Processors taken;
  for (const Share& share : shares_) {
    if (const size_t processor = share.processor; processor < taken.size()) taken.set(processor);
  }
  if (os::move_off(taken, static_cast<int>(shares_.size())))
    shares_[thread].processor = os::current_processor();
}

}  // namespace norma::cpu
