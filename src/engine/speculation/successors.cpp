#include "engine/speculation/successors.h"

#include <bit>
#include <utility>

namespace norma::engine {
namespace {

constexpr std::array by_length = {Source::after_one, Source::after_two, Source::after_three};

/// Calls `use(source, key)` for each run that the text ends with.
void for_each_ending(std::span<const Token> text, auto use) {
  uint64_t hash = 0;
  for (size_t back = 0; back < std::min(by_length.size(), text.size()); ++back) {
    hash = (hash + text[text.size() - 1 - back] + 1) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32;
    use(by_length[back], static_cast<uint32_t>(hash));
  }
}

}  // namespace

/// A running mean, in which the newest row never counts for less than an eighth.
void Successors::Entry::blend(std::span<const Hint> likeliest) {
  constexpr size_t size = std::tuple_size_v<decltype(successors)>;
  const float weight = 1.0f / static_cast<float>(std::min(++count, 8U));
  std::array<Hint, 2 * size> all{};
  std::ranges::transform(successors, all.begin(), [=](Successor old) {
    return Hint{static_cast<Token>(old.token), static_cast<float>(old.share) * (1 - weight)};
  });
  auto* end = all.begin() + size;
  for (const Hint& hint : likeliest.first(std::min(size, likeliest.size()))) {
    auto* same = std::ranges::find(all.begin(), end, hint.token, &Hint::token);
    if (same == end) *end++ = {hint.token, 0};
    same->share += 255 * weight * hint.share;
  }
  std::ranges::sort(all.begin(), end, std::greater{}, &Hint::share);
  std::ranges::transform(all.begin(), all.begin() + size, successors.begin(), [](Hint hint) {
    return Successor{static_cast<uint32_t>(hint.token), static_cast<uint8_t>(hint.share + 0.49f)};
  });
}

Successors::Entry& Successors::entry_for(uint32_t key) {
  auto& [first, second] = sets_[key & (sets_.size() - 1)].entries;
  if (first.count > 0 && first.key == key) return first;
  if (second.count > 0 && second.key == key) return second;
  Entry& rarer = first.count <= second.count ? first : second;
  if (rarer.count == 0) ++used_;
  return rarer = {.key = key};
}

void Successors::grow() {
  const std::vector<Set> old = std::exchange(sets_, std::vector<Set>(2 * sets_.size()));
  used_ = 0;
  for (const Set& set : old) {
    for (const Entry& entry : set.entries) {
      if (entry.count > 0) entry_for(entry.key) = entry;
    }
  }
}

void Successors::learn(std::span<const Token> text, std::span<const Hint> likeliest) {
  if (2 * used_ > sets_.size() && bytes() < most_bytes) grow();
  for_each_ending(text, [&](Source, uint32_t key) { entry_for(key).blend(likeliest); });
}

void Successors::vote(std::span<const Token> text, Ballot& ballot) const {
  for_each_ending(text, [&](Source source, uint32_t key) {
    for (const Entry& entry : sets_[key & (sets_.size() - 1)].entries) {
      if (entry.count == 0 || entry.key != key) continue;
      for (const Successor next : entry.successors) {
        if (next.share == 0) break;
        ballot.add(source, static_cast<int>(std::bit_width(entry.count - 1)),
                   {static_cast<Token>(next.token), static_cast<float>(next.share) / 255});
      }
    }
  });
}

}  // namespace norma::engine
