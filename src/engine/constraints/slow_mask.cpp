#include "engine/constraints/slow_mask.h"

#include "base/os/threads.h"

namespace norma::engine {

void SlowMask::Bell::ring() {
  const std::scoped_lock lock(mutex_);
  has_rung_ = true;
  ringing_.notify_one();
}

void SlowMask::Bell::wait(Seconds patience) {
  std::unique_lock lock(mutex_);
  ringing_.wait_for(lock, patience, [this] { return std::exchange(has_rung_, false); });
}

SlowMask::SlowMask(Job& job, Completion& completion, SlowLane& lane, const MemoryBudget& memory, Bell& bell)
    : job_(job), thread_([&](const std::stop_token& stop) {
        os::with_deep_stack([&] {
          try {
            MemoryBudget::Lease lease(memory);
            lane.run({.time_used = job.slow_time, .memory = lease, .stop = stop},
                     [&] { completion.prepare(); });
          } catch (const std::exception&) {
            failure_ = std::current_exception();
          }
        });
        is_done_ = true;
        bell.ring();
      }) {
  job.is_stalled = true;
}

bool SlowMask::is_done() const {
  if (!is_done_) return false;
  if (failure_) std::rethrow_exception(failure_);
  return true;
}

}  // namespace norma::engine
