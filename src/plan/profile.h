#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace norma::plan {

/// Where a back end's time goes, with the same stage of every layer counted together.
struct Profile {
  struct Work {
    double products = 0;
    double bytes = 0;  // Of weights and cache, each counted once in a batch.
  };

  struct Entry {
    std::string name;
    double seconds = 0;
    Work work;

    void add(double more_seconds, Work more) {
      seconds += more_seconds;
      work = {work.products + more.products, work.bytes + more.bytes};
    }
  };

  void start() { last_ = Clock::now(); }

  /// Counts the time since the last call, or since start().
  void note(std::string_view name, Work work) {
    const std::chrono::duration<double> elapsed = Clock::now() - last_;
    auto entry = std::ranges::find(entries_, name, &Entry::name);
    if (entry == entries_.end()) entry = entries_.insert(entry, {std::string(name)});
    entry->add(elapsed.count(), work);
    start();
  }

  const std::vector<Entry>& entries() const { return entries_; }
  void clear() { entries_.clear(); }

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<Entry> entries_;
  Clock::time_point last_;
};

}  // namespace norma::plan
