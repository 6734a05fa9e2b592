#pragma once

// Moves prefixes between the KV cache and a PrefixStore, on other threads than the scheduler's.
//
// Only full pages are stored, as the rest of any other holds what is no part of its prefix. The keys form a
// chain, from which each page has up to three entries:
//
//   model, scope -> tokens of page 0 -> tokens of page 1 -> ...   (each with the keys of its images)
//                                         |-> its lasting part
//                                         |-> its windowed part
//                                         '-> the recurrent state after it

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "engine/images/prompt_images.h"
#include "engine/kv_cache/prefix.h"
#include "norma/prefix_store.h"

namespace norma::engine {

/// Fills the reserved pages of a prefix, which nothing may use until finish(). Destroying it stops the work.
class PrefixReading {
 public:
  struct Entry {
    PrefixStore::Key key;
    std::span<std::byte> to;
  };

  /// `state` is where one of the entries goes, if any does. `tokens` are those that the prefix gains.
  PrefixReading(PrefixStore& store, std::vector<Entry> entries, std::vector<float> state,
                std::span<const Token> tokens);

  bool is_done() const { return is_done_; }

  /// Stops the work if it is not done. If all was read, the prefix and the back end's sequence carry on from
  /// there. Otherwise the prefix is cleared.
  void finish(Prefix& prefix, plan::Backend& backend, int sequence);

 private:
  std::vector<Entry> entries_;
  std::vector<float> state_;
  std::vector<Token> tokens_;
  size_t sound_entries_ = 0;
  std::atomic<bool> is_done_ = false;
  std::jthread thread_;
};

/// Every member is for the scheduler's thread.
class StoredPrefixes {
 public:
  /// The pool's back end must have its pages in the host's memory. `identity` stands for all that can change
  /// their bits, but for the scope.
  StoredPrefixes(std::shared_ptr<PrefixStore> store, std::string_view identity, const PagePool& pool);

  /// Null unless the store has more of `tokens` than the prefix, which must have reserved pages for them all.
  /// They are keyed by `images`.
  std::unique_ptr<PrefixReading> read(Prefix& prefix, std::span<const Token> tokens,
                                      const PromptImages& images);

  /// Starts to store the full pages, if a sequence could carry on after them. They are held until that is
  /// done.
  void write(const Prefix& prefix, const PromptImages& images);

  /// How many prefixes may wait to be written. A store that is further behind must do without.
  static size_t most_held(const plan::Footprint& footprint);

  /// While it is set, and for a moment after, writing takes about a hundredth of one processor's time.
  void set_processors_busy(bool are_busy);

  bool is_writing() const { return !held_.empty(); }
  /// Lets go of the pages that have been written.
  void collect();
  /// Waits to do so for one more prefix. False if there is none.
  bool collect_next();

 private:
  enum class Part : uint8_t { Lasting, Windowed, State };
  class Chain;

  struct Entry {
    PrefixStore::Key key;
    std::span<const std::byte> bytes;
  };

  plan::HostPage bytes_of(const Prefix& prefix, int page) const;
  int stored_pages(const Prefix& prefix, const Chain& chain, const PromptImages& images) const;
  void write_and_rest(const Entry& entry, const std::stop_token& stop);
  void write_in_turn(const std::stop_token& stop);

  std::shared_ptr<PrefixStore> store_;
  PrefixStore::Key root_;
  const PagePool& pool_;
  plan::HostPage sample_;    // For the sizes of the parts.
  std::deque<Prefix> held_;  // The last of them are those in `unwritten_`.

  std::mutex mutex_;
  std::condition_variable_any change_;
  std::deque<std::vector<Entry>> unwritten_;
  std::chrono::steady_clock::time_point unhindered_from_;  // When writing may next go at full speed.
  std::jthread writer_;
};

}  // namespace norma::engine
