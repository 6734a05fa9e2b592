#include "engine/speculation/repetitions.h"

#include <array>
#include <cmath>
#include <ranges>

namespace norma::engine {
namespace {

constexpr int longest_match = 16;

uint64_t token_key(std::span<const Token> text, size_t place) { return static_cast<uint32_t>(text[place]); }

uint64_t pair_key(std::span<const Token> text, size_t place) {
  return token_key(text, place) | (place == 0 ? 0 : token_key(text, place - 1) + 1) << 32;
}

}  // namespace

void Repetitions::catch_up(std::span<const Token> text, int prompt_size) {
  prompt_size_ = prompt_size;
  for (; known_ + 1 < std::ssize(text); ++known_) {
    places_[token_key(text, known_)].push_back(known_);
    if (known_ > 0) places_[pair_key(text, known_)].push_back(known_);
  }
}

/// Each earlier place votes for what came next there. Long matches count most, then those that match again
/// beyond a difference, then those in the reply, then recent ones.
void Repetitions::vote(std::span<const Token> text, Ballot& ballot) const {
  auto places = places_.find(pair_key(text, text.size() - 1));
  const bool has_pair = places != places_.end();
  if (!has_pair) places = places_.find(token_key(text, text.size() - 1));
  if (places == places_.end()) return;

  std::vector<Hint> votes;
  float total = 0;
  int longest = 0;
  for (const int place : places->second | std::views::reverse | std::views::take(has_pair ? 256 : 32)) {
    int length = 1;
    int alike_before = 0;
    for (int back = 1; back < longest_match && back <= place; ++back) {
      if (text[place - back] == text.end()[-1 - back]) ++(back == length ? length : alike_before);
    }
    const float weight =
        std::exp(1.1f * static_cast<float>(length) + 0.44f * static_cast<float>(alike_before)) *
        static_cast<float>((place >= prompt_size_ ? 2 : 1) * (known_ + place));
    auto vote = std::ranges::find(votes, text[place + 1], &Hint::token);
    if (vote == votes.end()) vote = votes.insert(vote, {text[place + 1], 0});
    vote->share += weight;
    total += weight;
    longest = std::max(longest, length);
  }
  constexpr std::array bounds = {2, 3, 5, 9, longest_match};
  const auto grade = static_cast<int>(std::ranges::upper_bound(bounds, longest) - bounds.begin());
  for (const Hint& vote : votes) {
    if (vote.share > total / 16) ballot.add(Source::repetition, grade, {vote.token, vote.share / total});
  }
}

}  // namespace norma::engine
