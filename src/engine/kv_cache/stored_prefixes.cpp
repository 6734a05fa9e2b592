#include "engine/kv_cache/stored_prefixes.h"

#include <fmt/core.h>

#include <algorithm>

namespace norma::engine {

using plan::page_size;
using StoreClock = std::chrono::steady_clock;

PrefixReading::PrefixReading(PrefixStore& store, std::vector<Entry> entries, std::vector<float> state,
                             std::span<const Token> tokens)
    : entries_(std::move(entries)), state_(std::move(state)), tokens_(tokens.begin(), tokens.end()) {
  thread_ = std::jthread([this, &store](const std::stop_token& stop) {
    try {
      // It reads on past a damaged entry, so that the store learns of all at once.
      for (const Entry& entry : entries_) {
        if (!stop.stop_requested() && store.read(entry.key, entry.to)) ++sound_entries_;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the prefix is computed instead.
    }
    is_done_ = true;
  });
}

void PrefixReading::finish(Prefix& prefix, plan::Backend& backend, int sequence) {
  thread_ = {};
  if (sound_entries_ < entries_.size()) return prefix.clear();
  prefix.adopt(tokens_);
  if (!state_.empty()) backend.restore_state(sequence, state_);
}

/// The keys for the full pages of some tokens.
class StoredPrefixes::Chain {
 public:
  Chain(const StoredPrefixes& owner, const Scope& scope, std::span<const Token> tokens,
        const PromptImages& images)
      : store_(*owner.store_) {
    const std::string setting = fmt::format("{} {}", scope.is_long, scope.name);
    PrefixStore::Key link = store_.chained(owner.root_, std::as_bytes(std::span(setting)));
    for (; tokens.size() >= page_size; tokens = tokens.subspan(page_size)) {
      link = store_.chained(link, std::as_bytes(tokens.first(page_size)));
      // A page may end after an image's first token, which has too little of its key.
      for (const Digest& image : images.keys_among(pages() * page_size, (pages() + 1) * page_size))
        link = store_.chained(link, std::as_bytes(std::span(image)));
      links_.push_back(link);
    }
  }

  int pages() const { return static_cast<int>(links_.size()); }
  PrefixStore::Key key(int page, Part part) const {
    return store_.chained(links_[page], std::as_bytes(std::span(&part, 1)));
  }
  bool is_stored(int page, Part part) const { return store_.contains(key(page, part)); }

 private:
  const PrefixStore& store_;
  std::vector<PrefixStore::Key> links_;
};

StoredPrefixes::StoredPrefixes(std::shared_ptr<PrefixStore> store, std::string_view identity,
                               const PagePool& pool)
    : store_(std::move(store)),
      root_(store_->chained({}, std::as_bytes(std::span(identity)))),
      pool_(pool),
      sample_(pool.backend().host_page(0).value()),
      writer_([this](const std::stop_token& stop) { write_in_turn(stop); }) {}

plan::HostPage StoredPrefixes::bytes_of(const Prefix& prefix, int page) const {
  return pool_.backend().host_page(prefix.pages()[page]).value();
}

/// The most pages after which the prefix could carry on, with what the store has beyond its own.
int StoredPrefixes::stored_pages(const Prefix& prefix, const Chain& chain, const PromptImages& images) const {
  const int own = prefix.size() / page_size;
  const auto resumes_after = [&](int pages) {
    if (images.resumable(pages * page_size) < pages * page_size) return false;
    if (pool_.footprint().sequence > 0 && !chain.is_stored(pages - 1, Part::State)) return false;
    if (sample_.windowed.empty()) return true;
    for (int page = std::max(own, prefix.first_page_seen(pages * page_size)); page < pages; ++page) {
      if (!chain.is_stored(page, Part::Windowed)) return false;
    }
    return true;
  };
  int pages = own;
  while (pages < chain.pages() && (sample_.lasting.empty() || chain.is_stored(pages, Part::Lasting))) ++pages;
  while (pages > own && !resumes_after(pages)) --pages;
  return pages;
}

std::unique_ptr<PrefixReading> StoredPrefixes::read(Prefix& prefix, std::span<const Token> tokens,
                                                    const PromptImages& images) {
  if (!prefix.scope().is_shared()) return nullptr;
  const Chain chain(*this, prefix.scope(), tokens, images);
  const int first = prefix.size() / page_size;
  const int end = stored_pages(prefix, chain, images);
  if (end == first) return nullptr;

  std::vector<PrefixReading::Entry> entries;
  const auto add = [&](int page, Part part, std::span<std::byte> to) {
    if (!to.empty()) entries.push_back({chain.key(page, part), to});
  };
  for (int page = first; page < end; ++page) {
    const plan::HostPage bytes = bytes_of(prefix, page);
    add(page, Part::Lasting, bytes.lasting);
    if (page >= prefix.first_page_seen(end * page_size)) add(page, Part::Windowed, bytes.windowed);
  }
  std::vector<float> state;
  pool_.backend().save_state(0, state);  // Only for its size, which the back end chooses.
  add(end - 1, Part::State, std::as_writable_bytes(std::span(state)));

  prefix.round_down();
  return std::make_unique<PrefixReading>(*store_, std::move(entries), std::move(state),
                                         tokens.first(end * page_size).subspan(prefix.size()));
}

size_t StoredPrefixes::most_held(const plan::Footprint& footprint) {
  constexpr uint64_t bytes_of_states = 256 << 20;
  return std::clamp<uint64_t>(bytes_of_states / std::max<uint64_t>(footprint.sequence, 1), 2, 64);
}

void StoredPrefixes::write(const Prefix& prefix, const PromptImages& images) {
  const uint64_t that_fit = store_->capacity() / 10 * 9 / std::max<size_t>(sample_.lasting.size(), 1);
  const int pages = static_cast<int>(std::min<uint64_t>(prefix.size() / page_size, that_fit));
  const int length = pages * page_size;
  if (pages == 0 || !prefix.scope().is_shared() || !prefix.resumes_at(length) ||
      held_.size() >= most_held(pool_.footprint()))
    return;

  Prefix full = prefix.share(length);
  const Chain chain(*this, full.scope(), full.tokens(), images);
  std::vector<Entry> entries;
  const auto add = [&](int page, Part part, std::span<const std::byte> bytes) {
    if (!bytes.empty()) entries.push_back({chain.key(page, part), bytes});
  };
  // From the end, so that no entry counts as used after one without which it is useless.
  add(pages - 1, Part::State, std::as_bytes(full.state()));
  for (int page = pages - 1; page >= 0; --page) {
    const plan::HostPage bytes = bytes_of(full, page);
    if (page >= full.first_page_seen(length)) add(page, Part::Windowed, bytes.windowed);
    add(page, Part::Lasting, bytes.lasting);
  }

  held_.push_back(std::move(full));
  const std::scoped_lock lock(mutex_);
  unwritten_.push_back(std::move(entries));
  change_.notify_all();
}

void StoredPrefixes::set_processors_busy(bool are_busy) {
  constexpr std::chrono::milliseconds between_turns(50);  // An agent is back sooner than this.
  const std::scoped_lock lock(mutex_);
  if (are_busy) {
    unhindered_from_ = StoreClock::time_point::max();
  } else if (unhindered_from_ == StoreClock::time_point::max()) {
    unhindered_from_ = StoreClock::now() + between_turns;
    change_.notify_all();
  }
}

void StoredPrefixes::write_and_rest(const Entry& entry, const std::stop_token& stop) {
  const auto start = StoreClock::now();
  store_->keep(entry.key, entry.bytes);
  const auto rested = start + 100 * (StoreClock::now() - start);
  std::unique_lock lock(mutex_);
  const auto end_of_rest = [&] { return std::min(rested, unhindered_from_); };
  for (auto end = end_of_rest(); StoreClock::now() < end && !stop.stop_requested(); end = end_of_rest())
    change_.wait_until(lock, stop, end, [&] { return end_of_rest() < end; });
}

void StoredPrefixes::write_in_turn(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (change_.wait(lock, stop, [this] { return !unwritten_.empty(); })) {
    const std::vector<Entry> entries = std::move(unwritten_.front());
    lock.unlock();
    try {
      for (const Entry& entry : entries) {
        if (!stop.stop_requested()) write_and_rest(entry, stop);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it will be computed again.
    }
    lock.lock();
    unwritten_.pop_front();
    change_.notify_all();
  }
}

void StoredPrefixes::collect() {
  const std::scoped_lock lock(mutex_);
  while (held_.size() > unwritten_.size()) held_.pop_front();
}

bool StoredPrefixes::collect_next() {
  if (held_.empty()) return false;
  std::unique_lock lock(mutex_);
  unhindered_from_ = {};
  change_.notify_all();
  change_.wait(lock, [this] { return unwritten_.size() < held_.size(); });
  held_.pop_front();
  return true;
}

}  // namespace norma::engine
